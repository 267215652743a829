"""This package bootstraps, backs up, restores and defragments etcd, and changes its members."""
