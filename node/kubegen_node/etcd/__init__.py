"""Start, back up and look after this node's etcd member."""
