"""Take nodes out of the cluster and clean their machines."""
