"""Takes a change through the nodes, stage by stage."""
