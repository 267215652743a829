"""What an inventory must satisfy as a whole, and against its lock."""
