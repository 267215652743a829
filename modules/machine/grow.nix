# A VM's system partition follows its disk. NixOS' own boot.growPartition knows only /, which may be a tmpfs here.
{ config, lib, pkgs, ... }:
let
  cfg = config.kubegen.machine;
  last = config.disko.devices.disk.system.content.partitions.${if config.kubegen.persistence.enable then "nix" else "root"};
  growsOtherwise = config.boot.growPartition || config.systemd.repart.enable || config.boot.initrd.systemd.repart.enable;
  isAsMade = last.size == "100%" && last.content.type or null == "filesystem";
in
{
  options.kubegen.machine.growDisk = lib.mkOption {
    type = lib.types.bool;
    default = cfg.platform != "metal" && !growsOtherwise;
    defaultText = lib.literalMD "on a VM, unless NixOS grows its partitions";
    description = "Whether the last partition of kubegen's layout, and its file system, fill the disk at each boot.";
  };

  config = lib.mkIf (cfg.growDisk && !cfg.ownDisks && isAsMade) {
    systemd.services.kubegen-grow-disk = {
      description = "Grow the system's partition and file system to fill the disk";
      wantedBy = [ "multi-user.target" ];
      path = [ pkgs.cloud-utils.guest ];
      serviceConfig = { Type = "oneshot"; RemainAfterExit = true; };
      script = ''
        partition=$(readlink -f ${lib.escapeShellArg last.device})
        entry=$(readlink -f "/sys/class/block/''${partition##*/}")
        disk=''${entry%/*}
        # Status 1 means that there is no room to take.
        growpart "/dev/''${disk##*/}" "$(<"$entry/partition")" || (($? == 1))
        ${config.systemd.package}/lib/systemd/systemd-growfs ${lib.escapeShellArg last.content.mountpoint}
      '';
    };
  };
}
