"""Reads YAML, and remembers the line of each value."""
