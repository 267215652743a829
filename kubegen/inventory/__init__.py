"""YAML text in, a checked and typed inventory out; every problem with its line."""
