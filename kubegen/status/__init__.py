"""Report the state of a running cluster. docs/python.md describes the names in `__all__`."""

from kubegen.status.report import Status, status

__all__ = ["Status", "status"]
