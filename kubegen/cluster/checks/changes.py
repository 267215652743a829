"""Compare the cluster with its lock, and refuse what a running cluster would not survive."""

from collections.abc import Collection, Sequence

from kubegen.cluster import ranges
from kubegen.cluster.checks import roles
from kubegen.cluster.lock import Lock
from kubegen.cluster.model import Network, Node
from kubegen.errors import KubegenError
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import KeyPath, Source, suggest
from kubegen.inventory.sections.spec import version
from kubegen_node.versions import Skew, Version, skew

_FRESH = (
    "If the last render was never deployed, restore the lock from before it. "
    "If the cluster has never run, render with --fresh."
)


def check_identity(inventory: Inventory, lock: Lock, *, has_keys: bool) -> None:
    spec, source = inventory.spec, inventory.source
    if spec.name != lock.name and not source.lost("name"):
        remedy = "Change it back. To make this folder a cluster of its own, render with --new-cluster."
        source.error(("name",), f"{spec.name!r} differs from {lock.name!r} in the lock", remedy)
    # Each distribution has its own set of CAs, so not even --fresh allows this change.
    if has_keys and spec.distribution != lock.distribution and not source.lost("distribution"):
        message = f"a cluster cannot change from {lock.distribution} to {spec.distribution}"
        source.error(("distribution",), message, "Change it back, or render with --new-cluster.")


def check_network(inventory: Inventory, network: Network, lock: Lock) -> None:
    spec, source, locked = inventory.spec, inventory.source, lock.network
    is_comparable = spec.distribution == lock.distribution and not source.lost("network", "cni")
    if is_comparable and spec.cni != locked.cni and "none" not in (spec.cni, locked.cni):
        message = f"running pods would lose their network between {locked.cni} and {spec.cni}"
        remedy = f"Deploy `cni: none` first, and reboot every node after the change. {_FRESH}"
        source.error(("network", "cni"), message, remedy)
    for key, now, before in (
        ("pods", network.pods, locked.pods),
        ("services", network.services, locked.services),
        ("nodeMask", network.node_masks, locked.node_masks),
        ("domain", (network.domain,), (locked.domain,)),
    ):
        if now != before and not source.lost("network", key):
            message = f"a running cluster cannot change from {ranges.listed(before)} to {ranges.listed(now)}"
            source.error(("network", key), message, f"Change it back. {_FRESH}")


def check_version(source: Source, at: KeyPath, now: Version, locked: str) -> None:
    """Warn, and do not refuse, since the lock's version may never have run. `deploy` and the nodes know."""
    before = version(locked)
    refusal = f"If {before} was deployed, `kubegen deploy` and the control planes will refuse this"
    match skew(before, now):
        case Skew.DOWNGRADE:
            message = f"a running cluster cannot go back from {before} to {now}"
            source.warn(at, message, f"{refusal}. If it was never deployed, ignore this.")
        case Skew.SKIPS_MINOR:
            message = f"{before} to {now} skips a minor version"
            source.warn(at, message, f"{refusal}: deploy {before.next} first.")


def check_members(inventory: Inventory, nodes: Sequence[Node], lock: Lock) -> None:
    if not roles.all_known(inventory):
        return
    members = {node.name: node.address for node in nodes if node.runs_etcd}
    for name, address in lock.etcd_members.items():
        if name not in members:
            message = f"{name} ({address}) is a member of etcd, and would be dropped"
        elif members[name] != address:
            message = f"the etcd member {name} would move from {address} to {members[name]}"
        else:
            continue
        remedy = (
            f"If it never joined, render with `--forget {name}`, or restore the lock from before it came. "
            f"Otherwise put it back, and take it out of etcd first with `kubegen remove {name}`."
        )
        inventory.source.error(("nodes", name), message, remedy)


def forgetting(lock: Lock, names: Collection[str]) -> Lock:
    """Drop these members from the lock. `deploy` asks etcd whether they really never joined."""
    for name in names:
        if name not in lock.etcd_members:
            raise KubegenError(f"the lock has no etcd member {name!r}", suggest(name, lock.etcd_members))
    members = {name: address for name, address in lock.etcd_members.items() if name not in names}
    return lock.model_copy(update={"etcd_members": members})
