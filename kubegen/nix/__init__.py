"""Evaluate, build and copy systems with Nix."""
