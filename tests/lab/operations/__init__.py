"""The commands that operate a cluster, over real SSH."""
