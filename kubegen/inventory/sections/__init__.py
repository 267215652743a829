"""The inventory's keys."""
