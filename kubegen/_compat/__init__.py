"""Keeps the names that releases offered working. `_moved.py` lists them."""
