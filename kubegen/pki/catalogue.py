"""A distribution's catalogue.toml says which files each node gets. Issuing and reports follow from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from ipaddress import ip_address
from typing import Literal

from kubegen import distributions
from kubegen.cluster import Cluster, Node
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.types.addresses import IP
from kubegen.inventory.types.freeform import Json
from kubegen.support import tables

Usage = Literal["server", "client"]

# These are names in the store.
SERVICE_ACCOUNT, SECRETS, WIREGUARD = "service-account", "secrets", "wireguard"
SERVICE_ACCOUNT_KEY = "service-account-key.pem"
SERVICE_ACCOUNT_PUBLIC_KEY = "service-account.pem"
ENCRYPTION = "encryption.json"

_SINGLE_FILES = ("copies", "bootstrap", "wireguard")

LOOPBACK = ("localhost", ip_address("127.0.0.1"), ip_address("::1"))


@dataclass(frozen=True)
class Leaf:
    """The certificate is at `<path>.pem`, and its key at `<path>-key.pem`."""

    path: str
    ca: str
    common_name: str
    groups: tuple[str, ...] = ()
    usages: tuple[Usage, ...] = ("client",)
    names: frozenset[str | IP] = frozenset()


class Catalogue:
    def __init__(self, table: Json):
        self.cas: dict[str, str] = table["cas"]  # each CA's common name, by its name in the store
        self.tokens: dict[str, str] = table.get("tokens", {})  # the format of each token by which nodes join
        self.keys: tuple[str, ...] = (*self.cas, *table["shared"], *self.tokens)
        self.client_ca: str = table["clientCA"]
        self.service_account_algorithm: str | None = table.get("serviceAccountAlgorithm")
        self._table = table
        self._chosen: dict[tuple[str, frozenset[str]], list[Json]] = {}

    def entries(self, kind: str, parts: frozenset[str]) -> list[Json]:
        if (kind, parts) not in self._chosen:
            entries = self._table.get(kind, {}).values()
            self._chosen[kind, parts] = [entry for entry in entries if not parts.isdisjoint(entry["for"])]
        return self._chosen[kind, parts]

    def path(self, name: str) -> str:
        """Return where a node has this entry; for a leaf, where it has the certificate."""
        if name in self._table["leaves"]:
            return f"{self._table['leaves'][name]['path']}.pem"
        kind = next(kind for kind in _SINGLE_FILES if name in self._table.get(kind, {}))
        return str(self._table[kind][name]["path"])


@cache
def of(distribution: str) -> Catalogue:
    return Catalogue(tables.read(distributions.named(distribution).catalogue))


UPSTREAM = of("kubernetes")


def cas(spec: Spec) -> dict[str, str]:
    return of(spec.distribution).cas


def client_ca(spec: Spec) -> str:
    """Return the name of the CA that signs people's certificates."""
    return of(spec.distribution).client_ca


def leaves(cluster: Cluster, node: Node) -> Iterator[Leaf]:
    for entry in _entries(cluster, node, "leaves"):
        name, groups = entry["name"].replace("{node}", node.name), tuple(entry.get("groups", ()))
        names = frozenset(_names(cluster, node, entry["names"]) if "names" in entry else ())
        yield Leaf(entry["path"], entry["ca"], name, groups, tuple(entry.get("usages", Leaf.usages)), names)


def shared_files(cluster: Cluster, node: Node) -> Iterator[tuple[str, str]]:
    """Yield the path on the node, and the name in the store, of each cluster-wide file that it gets."""
    return ((entry["path"], entry["of"]) for entry in _entries(cluster, node, "copies"))


def paths(cluster: Cluster, node: Node) -> Iterator[str]:
    for kind in _SINGLE_FILES:
        yield from (entry["path"] for entry in _entries(cluster, node, kind))
    for entry in _entries(cluster, node, "leaves"):
        yield from (f"{entry['path']}.pem", f"{entry['path']}-key.pem")


def own_names(node: Node) -> Iterator[str | IP]:
    yield node.name
    if node.settings.domain:
        yield f"{node.name}.{node.settings.domain}"
    yield from (interface.ip for interface in node.interfaces)


def api_names(cluster: Cluster) -> Iterator[str | IP]:
    yield from ("kubernetes", "kubernetes.default", "kubernetes.default.svc")
    yield f"kubernetes.default.svc.{cluster.network.domain}"
    yield from (*cluster.network.api_addresses, *cluster.api_names)


def _entries(cluster: Cluster, node: Node, kind: str) -> list[Json]:
    return of(cluster.spec.distribution).entries(kind, cluster.parts(node))


def _names(cluster: Cluster, node: Node, kinds: list[str]) -> Iterator[str | IP]:
    for kind in kinds:
        yield from own_names(node) if kind == "node" else api_names(cluster) if kind == "api" else LOOPBACK
