# The root is encrypted, and the console asks for the passphrase at each boot. kubegen sets the disk's `device`.
{
  disko.devices.disk.system.content = {
    type = "gpt";
    partitions = {
      bios = { type = "EF02"; size = "1M"; };
      boot = {
        type = "EF00";
        size = "1G";
        content = { type = "filesystem"; format = "vfat"; mountpoint = "/boot"; mountOptions = [ "umask=0077" ]; };
      };
      encrypted = {
        size = "100%";
        content = {
          type = "luks";
          name = "system";
          passwordFile = "/tmp/disk.key"; # where `machine.diskKeys` puts it, in the installer's memory
          settings.allowDiscards = true;
          content = { type = "filesystem"; format = "ext4"; mountpoint = "/"; };
        };
      };
    };
  };
}
