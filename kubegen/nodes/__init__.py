"""This package installs, adopts, reboots and removes machines."""
