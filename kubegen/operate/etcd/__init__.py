"""Bootstraps, backs up and restores etcd."""
