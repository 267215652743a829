"""Install, adopt, reboot and remove machines."""
