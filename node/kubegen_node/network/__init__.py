"""Keep this node's part of the `routed` pod network in place."""
