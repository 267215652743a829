# The image for the tests' pods, which is that of the flake's own VM test.
{ config, lib, pkgs, ... }:
{
  kubegen = { inherit ((import ../modules/flake/vm-offline.nix { inherit config lib pkgs; }).kubegen) containerd; };
}
