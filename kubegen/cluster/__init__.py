"""An inventory and its lock in, one frozen `Cluster` out: every fact is derived here, once. No I/O."""

from kubegen.cluster.deriving import derive
from kubegen.cluster.distribution import Distribution
from kubegen.cluster.lock import Lock
from kubegen.cluster.model import Cluster, Node

__all__ = ["Cluster", "Distribution", "Lock", "Node", "derive"]
