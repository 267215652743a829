"""Installs NixOS on machines."""
