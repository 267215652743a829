"""The keys are kept in a private folder, or in one encrypted file."""
