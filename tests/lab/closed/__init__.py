"""What a cluster keeps from strangers, from its own workers and from its repository."""
