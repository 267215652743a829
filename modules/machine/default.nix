# A whole machine under a node: disks, boot loader, addresses and SSH. It needs disko's module beside it.
{ config, lib, ... }:
let
  inherit (lib) mkOption types;
  cfg = config.kubegen.machine;
  metal = cfg.platform == "metal";
in
{
  imports = [ ./disks.nix ./grow.nix ./installation.nix ./own-disks.nix ./ssh.nix ./uplink.nix ];

  options.kubegen.machine = {
    platform = mkOption {
      type = types.enum [ "metal" "vm" "openstack" "proxmox" ];
      example = "vm";
      description = "What the machine runs on. `openstack` and `proxmox` are `vm`, with the defaults that suit each.";
    };
    dataVolume = mkOption {
      type = types.bool;
      default = cfg.platform == "openstack";
      defaultText = lib.literalMD "on `openstack`";
      description = "Whether the cluster's state is on a volume of its own, `dataDisk`.";
    };
    serialConsole = mkOption {
      type = types.bool;
      default = cfg.platform == "openstack";
      defaultText = lib.literalMD "on `openstack`";
      description = "Whether the console is also on the first serial port.";
    };
    guestAgent = mkOption {
      type = types.bool;
      default = cfg.platform == "proxmox";
      defaultText = lib.literalMD "on `proxmox`";
      description = "Whether QEMU's guest agent runs.";
    };
  };

  config = {
    # Nobody has listed this hardware, so the first boot must find its disk on any.
    hardware.enableAllHardware = lib.mkDefault metal;
    boot.initrd.availableKernelModules = [ "virtio_pci" "virtio_mmio" "virtio_blk" "virtio_scsi" "virtio_net" ];

    boot.kernelParams = lib.mkIf cfg.serialConsole [ "console=tty1" "console=ttyS0" ];
    services.qemuGuest.enable = lib.mkDefault cfg.guestAgent;
  };
}
