"""Read the keys of a cluster that another tool made."""
