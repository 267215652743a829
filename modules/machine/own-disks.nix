# A layout of the user's own. kubegen only says where its disk `system` is, and checks that a node can live on it.
{ config, lib, pkgs, utils, ... }:
let
  inherit (config.kubegen) persistence;
  inherit (config.boot.loader) grub;
  cfg = config.kubegen.machine;

  # An assertion would come too late: GRUB's module first stumbles over a disk of another name that has no device.
  disk = lib.throwIf (config.disko.devices.disk.system.content == null)
    "The module of `machine.disko` must call the disk to install on disko.devices.disk.system."
    config.disko.devices.disk;

  partitionsOf = each: lib.optionals (each.content.type or null == "gpt") (lib.attrValues each.content.partitions);
  hasBIOSPartition = lib.any (each: each.type == "EF02") (lib.concatMap partitionsOf (lib.attrValues disk));

  mounts = lib.sortOn (each: lib.stringLength each.mountPoint) (lib.attrValues config.fileSystems);
  holders = path: lib.filter (each: each.mountPoint == "/" || lib.hasPrefix "${each.mountPoint}/" "${path}/") mounts;
  # Where the root is wiped by rolling it back, its type does not show that.
  lasts = path:
    let holder = lib.last (holders path); in
    holders path != [ ] && holder.fsType != "tmpfs" && !(persistence.enable && holder.mountPoint == "/");

  efiMounts = map (each: if each.efiSysMountPoint == null then each.path else each.efiSysMountPoint) grub.mirroredBoots;
  lackingEFI = lib.subtractLists (map (each: each.mountPoint) mounts) efiMounts;
in
{
  options.kubegen.machine.ownDisks = lib.mkOption {
    type = lib.types.bool;
    default = false;
    description = "Whether your own module gives `disko.devices.disk.system` its content, in place of kubegen's layout.";
  };

  config = lib.mkIf cfg.ownDisks {
    disko.devices.disk.system.device = lib.mkDefault cfg.disk;
    boot.loader.grub.devices = lib.mkIf (!hasBIOSPartition && pkgs.stdenv.hostPlatform.isx86) [ "nodev" ];

    kubegen.machine.neededDevices = lib.filter (device: device != null && lib.hasPrefix "/dev/" device)
      (map (each: each.device) (
        lib.filter (each: each.content != null) (partitionsOf disk.system)
        ++ lib.attrValues config.boot.initrd.luks.devices
        ++ lib.filter utils.fsNeededForBoot mounts
      ));

    assertions = [
      {
        assertion = disk.system.device == cfg.disk;
        message = "Leave disko.devices.disk.system.device out, and choose that disk with `machine.installDisk` in the inventory.";
      }
      {
        assertion = lasts "/nix/store";
        message = "The Nix store would be wiped at each boot. Have the module of `machine.disko` mount /nix.";
      }
      {
        assertion = persistence.enable || lasts "/var/lib" && lasts cfg.ssh.hostKeyDir;
        message = "The node's state or its SSH host keys would be wiped at each boot. Set `persistence` in the inventory, or put / on a disk.";
      }
      {
        assertion = persistence.enable -> lasts persistence.root;
        message = "The persistent root would be wiped at each boot. Have the module of `machine.disko` mount ${toString persistence.root}.";
      }
      {
        assertion = grub.enable && grub.efiSupport -> lackingEFI == [ ];
        message = "GRUB needs an EFI partition at ${toString lackingEFI}. Mount one there, set boot.loader.efi.efiSysMountPoint, or turn boot.loader.grub.efiSupport off.";
      }
    ];
  };
}
