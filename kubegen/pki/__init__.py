"""The certificate catalogue, issuing, and the key store."""
