"""Define what a value in the inventory can be, such as an address, a size or a label."""
