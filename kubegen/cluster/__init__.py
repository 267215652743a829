"""Derive one frozen `Cluster` from an inventory and its lock. It works out each fact once, without I/O."""

from kubegen.cluster.deriving import derive
from kubegen.cluster.distribution import Distribution
from kubegen.cluster.lock import Lock
from kubegen.cluster.model import Cluster, Node

__all__ = ["Cluster", "Distribution", "Lock", "Node", "derive"]
