"""Parse YAML into a checked and typed inventory, and report every problem with its line."""
