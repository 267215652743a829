# For a node with `machine`.
{ config, ... }:
{
  imports = [ ./guest.nix ];

  disko.devices.disk.system.content.partitions.root.content.postMountHook =
    config.system.build.linkLibrariesInto config.disko.rootMountPoint;
}
