# For a node with `machine`.
{ config, ... }:
{
  imports = [ ./guest.nix ];

  disko.devices.disk.system.content.partitions.root.content.postMountHook =
    config.system.build.linkLibrariesInto config.disko.rootMountPoint;

  # A configured link without a cable. A unit that wanted network-online.target would wait for it in vain.
  systemd.network.netdevs."50-unplugged".netdevConfig = { Name = "unplugged"; Kind = "tap"; };
  systemd.network.networks."50-unplugged" = { name = "unplugged"; address = [ "198.51.100.1/24" ]; };
}
