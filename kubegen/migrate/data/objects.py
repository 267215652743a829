"""Read those of the old cluster's objects that bear on the move."""

from dataclasses import dataclass
from typing import Self

from kubegen.inventory.types.freeform import Json
from kubegen.migrate.data.scratch import Scratch

SYSTEM = "kube-system"

_IN_ANY_NAMESPACE = "nodes,pods,services,daemonsets,persistentvolumes,clusterrolebindings"
_IN_SYSTEM = "deployments,replicasets,configmaps,serviceaccounts,poddisruptionbudgets"


@dataclass(frozen=True)
class Objects:
    items: list[Json]
    service_ranges: list[str]
    """A cluster older than 1.33 has not recorded them, and then they are the new one's."""

    @classmethod
    def read(cls, scratch: Scratch) -> Self:
        tokens = "--field-selector=type=bootstrap.kubernetes.io/token"
        items = [
            *scratch.get(_IN_ANY_NAMESPACE, "--all-namespaces"),
            *scratch.get(_IN_SYSTEM, f"--namespace={SYSTEM}"),
            *scratch.get("secrets", f"--namespace={SYSTEM}", tokens),
        ]
        has_ranges = "servicecidrs" in scratch.resources("networking.k8s.io")
        default = "--field-selector=metadata.name=kubernetes"
        ranges = scratch.get("servicecidrs", default) if has_ranges else []
        return cls(items, [cidr for item in ranges for cidr in item["spec"]["cidrs"]])

    def of_kind(self, kind: str) -> list[Json]:
        return [item for item in self.items if item["kind"] == kind]


def name(item: Json) -> str:
    return str(item["metadata"]["name"])


def full_name(item: Json) -> str:
    return "/".join(filter(None, (item["metadata"].get("namespace"), name(item))))


def is_system(item: Json) -> bool:
    return bool(item["metadata"].get("namespace") == SYSTEM)


def owner_uids(item: Json) -> set[str]:
    return {owner["uid"] for owner in item["metadata"].get("ownerReferences", ())}
