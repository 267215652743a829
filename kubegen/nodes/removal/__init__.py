"""Takes nodes out of the cluster and cleans their machines."""
