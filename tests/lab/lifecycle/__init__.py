"""Scenarios that begin or end a cluster, and so need one of their own."""
