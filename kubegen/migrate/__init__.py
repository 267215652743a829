"""Bring another tool's files, keys and data to kubegen."""
