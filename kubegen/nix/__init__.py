"""This package evaluates, builds and copies systems with Nix."""
