"""Rotates the keys of a running cluster, and recovers them from its nodes."""
