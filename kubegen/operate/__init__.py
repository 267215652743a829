"""Everything that talks to Nix or to a machine."""
