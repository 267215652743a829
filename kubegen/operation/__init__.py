"""Holds what all operations on a running cluster share: the probe, the locks, the API and the first checks."""
