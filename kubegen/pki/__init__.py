"""Has the catalogue of certificates, issues them, and keeps them in the key store."""
