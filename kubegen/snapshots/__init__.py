"""Read snapshots of etcd on the operator's machine."""
