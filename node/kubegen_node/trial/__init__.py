"""Tries a new system, and goes back by itself unless the operator confirms it."""
