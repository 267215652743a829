"""Install this node's keys, hand them to its services, and watch their dates."""
