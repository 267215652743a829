"""The OpenTofu configuration that makes a cluster's machines and records."""
