"""YAML that remembers its lines."""
