"""Turns a `Cluster` into files."""
