"""Data outlive their lines, and no deployment undoes a newer one."""
