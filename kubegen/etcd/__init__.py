"""Bootstraps, backs up, restores and defragments etcd, and changes its members."""
