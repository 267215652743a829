"""Plumbing for every layer: files, processes, and the tables that the modules share."""
