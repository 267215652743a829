"""Run commands and scripts on nodes with OpenSSH."""
