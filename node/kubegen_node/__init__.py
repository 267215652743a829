"""The program that runs on the nodes. Only the agent needs more than the standard library."""
