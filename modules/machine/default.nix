# A whole machine under a node: disks, boot loader, addresses and SSH. It needs disko's module beside it.
{ config, lib, ... }:
let
  cfg = config.kubegen.machine;
  metal = cfg.platform == "metal";
in
{
  imports = [ ./disks.nix ./ssh.nix ./uplink.nix ];

  options.kubegen.machine.platform = lib.mkOption {
    type = lib.types.enum [ "metal" "openstack" "proxmox" ];
    description = "What the machine runs on.";
  };

  config = {
    # Nobody has listed this hardware, so the first boot must find its disk on any.
    hardware.enableAllHardware = lib.mkDefault metal;
    boot.initrd.availableKernelModules = [ "virtio_pci" "virtio_mmio" "virtio_blk" "virtio_scsi" "virtio_net" ];

    # OpenStack's console log is the serial port.
    boot.kernelParams = lib.mkIf (cfg.platform == "openstack") [ "console=tty1" "console=ttyS0" ];
    services.qemuGuest.enable = lib.mkDefault (cfg.platform == "proxmox");
  };
}
