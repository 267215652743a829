"""Takes a change through the nodes in a safe order."""
