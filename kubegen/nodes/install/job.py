"""An installation probes every machine and says what it would erase, before it changes anything."""

import base64
import hashlib
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kubegen.cluster import Cluster, Node, machines
from kubegen.cluster.lock import LockedMachine
from kubegen.errors import KubegenError
from kubegen.nodes.install import anywhere, choice, guard, layout, probe, sync
from kubegen.nodes.install.probe import Disk, Hardware
from kubegen.operation import Confirm, Log, locking
from kubegen.pki import deliveries
from kubegen.project import Project
from kubegen.ssh.host import Host
from kubegen.support import process


@dataclass(frozen=True, kw_only=True)
class InstallOptions:
    host: str | None
    user: str | None
    port: int | None
    """These three reach a machine now, where that differs from how it is reached once installed."""
    replace: bool
    force: bool
    dry_run: bool
    passed: Sequence[str]


@dataclass(frozen=True)
class Plan:
    host: Host
    hardware: Hardware
    disk: Disk
    data: Disk | None
    other_disks: dict[str, str]
    """The user's own disko configuration erases these as well."""
    memberships: list[str]
    locked: LockedMachine
    holds_all_state: bool
    force: bool = False
    """The machine is erased even if etcd needs it."""
    stale: Sequence[Disk] = ()
    """These disks are left alone, and hold an earlier installation."""

    def describe(self) -> Iterator[str]:
        digest = hashlib.sha256(base64.b64decode(self.hardware.host_key.split()[1])).digest()
        fingerprint = base64.b64encode(digest).decode().rstrip("=")
        yield f"{self.host.name}, at {self.host.destination} (host key SHA256:{fingerprint})"
        if self.memberships:
            yield f"  is a member of a cluster: it has {', '.join(self.memberships)}"
        if self.memberships and self.holds_all_state:
            yield "  is the only member of etcd: the cluster's state goes with its disk"
        yield f"  ERASE  {self.disk}"
        for name, path in self.other_disks.items():
            disk = self.hardware.disk_at(path)
            yield f"  ERASE  {path} (disko.devices.disk.{name})" + (f", which is {disk}" if disk else "")
        if self.data:
            yield f"  {'keep  ' if self.data.contents else 'format'} {self.data}, the data volume"
        for disk in self.stale:
            yield f"  keep   {disk}, with an earlier installation: wipe it, or the firmware may boot that"


def install_all(
    project: Project, names: Sequence[str], options: InstallOptions, confirm: Confirm, log: Log
) -> None:
    plans = _plan(project, names, options)
    log("\n".join(line for plan in plans for line in plan.describe()))
    if options.dry_run:
        return
    confirm()
    for plan in plans:
        install_one(project, plan, options.passed)
        log(f"Installed {plan.host.name}.")
    log("Commit the lock and hosts/, which now name the disks. Then run `kubegen deploy`.")


def _plan(project: Project, names: Sequence[str], options: InstallOptions) -> list[Plan]:
    """Return the plans in the order of installation, in which a jump host follows the nodes behind it."""
    cluster = project.current()
    nodes = [cluster.node(name) for name in dict.fromkeys(names)]
    for node in nodes:
        _check_node(cluster, node)
    if not shutil.which(anywhere.PROGRAM):
        raise process.missing(anywhere.PROGRAM)
    with project.keyring() as keyring:
        for node in nodes:
            keyring.node_files(node)
    # A jump host is probed first, though, since the nodes behind it need its host key to be known.
    nodes.sort(key=lambda node: machines.ssh_jump(cluster, node) is not None)
    plans = [_plan_host(project, cluster, _first_contact(cluster, node, options), options) for node in nodes]
    _check_quorum(plans)
    for member in (plan.host for plan in plans if plan.memberships):
        guard.check(keyring, member, force=options.force)
    return sorted(plans, key=lambda plan: "ProxyCommand" not in plan.host.settings)


def install_one(project: Project, plan: Plan, passed: Sequence[str]) -> None:
    node = plan.host.node
    keyring = project.keys()
    is_member, keeps_state = bool(plan.memberships), bool(plan.data and plan.data.contents)
    held = guard.held(keyring, plan.host, is_member=is_member, force=plan.force, keeps_state=keeps_state)
    with locking.here(keyring.store), held as locks:
        cluster = sync.update_lock(project, {node.name: plan.locked}).cluster
        confirmed = {**plan.other_disks, layout.SYSTEM: plan.disk.stable_name}
        if (erased := layout.evaluate(project, node, whole=False).erased) != confirmed:
            sync.update_lock(project, {node.name: node.machine})
            message = f"{node.name}'s system would erase {', '.join(erased.values())}, not what was confirmed"
            remedy = "Nothing was erased. Choose the disk with `machine.installDisk`, not in Nix."
            raise KubegenError(message, remedy)
        with project.keyring() as keyring:
            keys = keyring.node_files(node)
        locks.require()
        anywhere.run(project, cluster, plan.host, plan.hardware, keys, passed)
        with project.keyring():
            deliveries.record(keyring.store, node.name, keys)
        counted = plan.locked.model_copy(update={"installations": plan.locked.installations + 1})
        sync.update_lock(project, {node.name: counted})


def _check_node(cluster: Cluster, node: Node) -> None:
    if node.settings.machine is None:
        remedy = "Give it `machine: {}`, a `gateway` and `ssh.authorizedKeys`, then render."
        raise KubegenError(f"{node.name} has no `machine`, so kubegen knows no disks for it", remedy)
    if node.settings.ssh.local:
        raise KubegenError(f"{node.name} is the machine that runs kubegen", "Install it from another one.")
    for hop in filter(None, (node, machines.ssh_jump(cluster, node))):
        if not machines.is_synced(cluster, hop, hop.machine):
            remedy = "Run `tofu apply` in tofu/, then `kubegen sync`."
            raise KubegenError(f"the lock does not know {hop.name}'s instance yet", remedy)


def _first_contact(cluster: Cluster, node: Node, options: InstallOptions) -> Host:
    final = Host.for_node(cluster, node)
    settings = dict(final.settings)
    if not node.settings.ssh.host_key:
        # A new machine's key cannot be known yet. It is recorded under the name that later commands look up.
        settings["StrictHostKeyChecking"] = "accept-new"
        if options.host or options.port:
            is_default = (port := node.settings.ssh.port) in (None, machines.SSH_PORT)
            settings["HostKeyAlias"] = final.address if is_default else f"[{final.address}]:{port}"
    if options.port:
        settings["Port"] = str(options.port)
    user, address = options.user or final.user, options.host or final.address
    return replace(final, user=user, address=address, settings=settings)


def _plan_host(project: Project, cluster: Cluster, host: Host, options: InstallOptions) -> Plan:
    node = host.node
    if (memberships := host.memberships()) and not options.replace:
        message = f"{node.name} is already a member of a cluster: it has {', '.join(memberships)}"
        raise KubegenError(message, "Update it with `kubegen deploy`, or erase it with --replace.")
    hardware = probe.read_hardware(host)
    choice.check_architecture(cluster, node, hardware)
    data = choice.data_disk(node, hardware) if cluster.provider.has_data_volume else None
    wanted = layout.evaluate(project, node, whole=True)
    disk = choice.system_disk(cluster, node, hardware, data, wanted.other_disks(hardware))
    placed = layout.Placement(cluster, node, wanted, hardware, disk, data)
    placed.check()
    layout.check_keys(cluster, node, wanted, options.passed)
    chosen = {
        "disk_id": placed.disk_id(),
        "install_disk": disk.stable_name,
        "data_disk": data and data.stable_name,
        "uplink": choice.uplink(cluster, node, hardware),
    }
    others = {name: path for name, path in wanted.erased.items() if name != layout.SYSTEM}
    alone = cluster.etcd_members == (node,) and data is None
    locked, stale = node.machine.model_copy(update=chosen), placed.stale_disks()
    return Plan(host, hardware, disk, data, others, memberships, locked, alone, options.force, stale)


def _check_quorum(plans: Sequence[Plan]) -> None:
    members = [plan.host.name for plan in plans if plan.memberships and plan.host.node.runs_etcd]
    if len(members) > 1:
        remedy = "Replace one, and wait until `kubegen status` shows it back, before the next."
        raise KubegenError(f"replacing {' and '.join(members)} at once could cost etcd its quorum", remedy)
