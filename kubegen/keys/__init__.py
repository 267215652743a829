"""Rotate the keys of a running cluster, and recover them from its nodes."""
