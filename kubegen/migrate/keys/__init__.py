"""This package reads the keys of a cluster that another tool made."""
