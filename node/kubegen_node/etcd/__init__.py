"""Starts, backs up and looks after this node's etcd member."""
