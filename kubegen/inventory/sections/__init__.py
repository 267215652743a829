"""Defines the inventory's keys."""
