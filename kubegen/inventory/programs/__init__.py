"""Check free-form flags and settings as the programs that read them will."""
