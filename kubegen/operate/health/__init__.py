"""What the probes add up to: etcd's quorum, the in-cluster state, DNS."""
