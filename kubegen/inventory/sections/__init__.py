"""Define the inventory's keys."""
