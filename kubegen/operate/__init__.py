"""What the commands do to a running cluster, and in which order."""
