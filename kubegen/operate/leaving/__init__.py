"""Takes nodes out of the cluster, and the cluster off their machines."""
