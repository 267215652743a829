"""Delivers, rotates and recovers keys on a running cluster."""
