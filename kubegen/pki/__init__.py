"""The catalogue of certificates, issuing, and the key store."""
