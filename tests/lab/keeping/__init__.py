"""What kubegen applies reaches the listed state, and data outlive their lines."""
