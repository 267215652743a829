"""The agent keeps the cluster's objects, charts and Nodes as the inventory describes them."""
