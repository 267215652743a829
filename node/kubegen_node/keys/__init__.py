"""Installs this node's keys, hands them to its services, and watches their dates."""
