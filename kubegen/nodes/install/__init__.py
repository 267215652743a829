"""This package installs NixOS on machines."""
