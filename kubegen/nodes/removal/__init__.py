"""This package takes nodes out of the cluster and cleans their machines."""
