"""YAML text in, a checked and typed inventory out; every problem with its line."""

from kubegen.inventory.loading import Inventory, load, parse
from kubegen.inventory.schema import json_schema

__all__ = ["Inventory", "json_schema", "load", "parse"]
