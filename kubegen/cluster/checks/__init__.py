"""Check an inventory as a whole, and against its lock."""
