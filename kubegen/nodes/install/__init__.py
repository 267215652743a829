"""Puts NixOS on machines."""
