"""Evaluates, builds and copies systems with Nix."""
