"""Turn a `Cluster` into files."""
