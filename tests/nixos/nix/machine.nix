# A plain NixOS machine on a disk from ../disks.py, which the tests' operator can log in to.
{ address, gateway, key }:
{ modulesPath, ... }:
{
  imports = [ "${modulesPath}/profiles/qemu-guest.nix" ./guest.nix ];

  boot.loader.systemd-boot.enable = true;
  fileSystems."/" = { label = "nixos"; fsType = "ext4"; };
  fileSystems."/boot" = { label = "BOOT"; fsType = "vfat"; options = [ "umask=0077" ]; };

  # Without `defaultGateway`, no target of NixOS waits for this address, or outlasts it at shutdown.
  networking.usePredictableInterfaceNames = false;
  networking.interfaces.eth0.ipv4 = {
    addresses = [{ inherit address; prefixLength = 24; }];
    routes = [{ address = "0.0.0.0"; prefixLength = 0; via = gateway; }];
  };
  environment.etc."resolv.conf".text = "nameserver ${gateway}\n";

  # NixOS restarts a user's unit, and so notices its failure, only if it was running.
  systemd.user.services.mine.script = "sleep inf";

  services.openssh = { enable = true; hostKeys = [{ type = "ed25519"; path = "/etc/ssh/ssh_host_ed25519_key"; }]; };
  users.users.root.openssh.authorizedKeys.keys = [ key ];
}
