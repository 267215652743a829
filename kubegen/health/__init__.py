"""This package checks whether a running cluster does its job."""
