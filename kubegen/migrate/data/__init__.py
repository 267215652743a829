"""Make the snapshot of a cluster that another tool built into one of ours."""
