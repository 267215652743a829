"""A `Cluster` in, files out."""
