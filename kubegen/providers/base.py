"""Define what a provider gives OpenTofu to make."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

from kubegen.cluster import Cluster, Node
from kubegen.cluster.infrastructure import Infrastructure
from kubegen.inventory.types.addresses import IP
from kubegen.providers.tofu import Expression, File


class Provider(Infrastructure):
    """This class stands for bare metal. A subclass takes its keys, and says what differs."""

    def resources(self, cluster: Cluster) -> File | None:
        return None

    def public_address(self, cluster: Cluster, node: Node | None) -> Expression | None:
        """Return the public IPv4 address that it makes for this node, if any. None stands for the VIP."""
        return None


class DnsRecord(NamedTuple):
    label: str
    """It is unique, and fit to name an OpenTofu resource."""
    kind: str
    value: IP | Expression


class DnsService(ABC):
    """A DNS service holds the endpoint's records. A subclass takes its keys."""

    @abstractmethod
    def resources(self, host: str, records: Iterable[DnsRecord]) -> File: ...
