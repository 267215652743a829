"""Reports the state of a running cluster."""
