"""Installs, adopts, reboots and removes machines."""
