"""Issue the certificates of the catalogue, and keep them in the key store."""
