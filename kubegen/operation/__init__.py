"""Holds what all operations on a running cluster share, such as the probe, the locks and the API."""
