"""Install NixOS on machines."""
