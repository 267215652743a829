# emulated.nix, for a machine of nixpkgs' test driver.
{ lib, ... }:
{
  imports = [ ./emulated.nix ];

  virtualisation.qemu.options = [ "-accel tcg,thread=multi" "-cpu max,la57=off,erms=off,fsrm=off" ];
  virtualisation.msize = 512000;
  # The driver has every message printed on the serial port, which is slow.
  boot.consoleLogLevel = lib.mkForce 4;
  services.journald.extraConfig = lib.mkAfter "MaxLevelConsole=notice";
}
