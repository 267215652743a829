"""Bootstrap, back up, restore and defragment etcd, and change its members."""
