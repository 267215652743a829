# What every guest has. ../site.py leaves emulated.nix empty where there is KVM.
{
  imports = [ ./emulated.nix ./substituted.nix ];

  boot.kernelParams = [ "console=ttyS0" ];
  boot.loader.timeout = 0;
  system.stateVersion = "26.05";
}
