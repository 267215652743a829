"""This package runs commands and scripts on nodes with OpenSSH."""
