# This file is yours: kubegen writes it once and never again.
#
# Replace it with the machine's own configuration: hardware, boot loader, addresses, users and SSH.
# An installed machine has them in /etc/nixos. Until then the host evaluates, but refuses to build.
{
  imports = [ ../../modules/flake/placeholder.nix ];
}
