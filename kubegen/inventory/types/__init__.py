"""What a value in the inventory can be: an address, a size, a label."""
