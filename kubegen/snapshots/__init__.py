"""This package reads snapshots of etcd on the operator's machine."""
