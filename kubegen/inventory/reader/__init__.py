"""Read YAML, and remember the line of each value."""
