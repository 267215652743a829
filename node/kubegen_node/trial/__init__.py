"""Try a new system, and go back by itself unless the operator confirms it."""
