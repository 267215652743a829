"""Files, processes and other plumbing that knows nothing of clusters."""
