"""Check whether a running cluster does its job."""
