"""Reads the keys of a cluster that another tool made."""
