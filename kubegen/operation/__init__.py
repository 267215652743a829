"""Hold what all operations on a running cluster share: the probe, the locks and the API."""

from kubegen.operation.context import Confirm, Log, Operation, begin, select
from kubegen.operation.kubectl import NodeObjects
from kubegen.operation.probe import Machine, is_core, probe_all

__all__ = ["Confirm", "Log", "Machine", "NodeObjects", "Operation", "begin", "is_core", "probe_all", "select"]
