"""Reads an inventory, with the keys of every add-on, provider and distribution."""

from kubegen.inventory.loading import load, parse
from kubegen.inventory.sections.spec import json_schema

__all__ = ["json_schema", "load", "parse"]
