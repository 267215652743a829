# What nixos-anywhere takes for NixOS' installer.
{ lib, ... }:
{
  system.nixos.variant_id = "installer";
  boot.loader = { systemd-boot.enable = lib.mkForce false; grub.enable = false; };
  fileSystems."/boot".enable = false;
}
