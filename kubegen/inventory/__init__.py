"""Parses YAML into a checked and typed inventory, and reports every problem with its line."""
