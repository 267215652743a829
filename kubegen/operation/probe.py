"""What the machines are really like: one probe of each, over SSH."""

import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from ipaddress import ip_interface, ip_network
from typing import Self

from kubegen.cluster import Cluster, Node
from kubegen.distributions.base import Distribution
from kubegen.errors import KubegenError, Problem
from kubegen.inventory.types.addresses import IP, Range
from kubegen.pki.epochs import Epoch
from kubegen.ssh.host import Host, Unreachable, parse_json, reported, with_helpers
from kubegen.support.tables import CONSTANTS
from kubegen.support.waiting import parallel_map
from kubegen_node import nixos
from kubegen_node.etcd.client import Member, Status, parse_members
from kubegen_node.probe import Report, by_node_name
from kubegen_node.settings import parse_variables
from kubegen_node.vitals import Vitals

# A node that names none speaks the first.
PROTOCOL: int = CONSTANTS["protocol"]
DEPLOYED = f"{CONSTANTS['trialDir']}/deployed.json"

_AT_ONCE = 50  # each takes four open files, and macOS allows 256


@dataclass(frozen=True)
class Machine:
    node: Node
    error: Problem | None = None
    """Why it could not be seen; all else is then empty."""
    was_dropped: bool = False
    identity: str = ""
    facts: Mapping[str, str] = field(default_factory=dict)
    """The running system's account of itself. Empty until kubegen's modules have been deployed."""
    cas: Mapping[str, bytes] = field(default_factory=dict)
    keys: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each key file."""
    epoch: Epoch | None = None
    traces: tuple[str, ...] = ()
    """What any cluster has left on it."""
    has_data: bool = False
    was_member: bool = False
    switching: bool = False
    api_ready: bool = False
    service_problems: tuple[str, ...] = ()
    etcd: Status | None = None
    members: tuple[Member, ...] = ()
    """Empty unless this is a voting member that reaches a quorum."""
    runs_sshd: bool = False
    ssh_port: int | None = None
    declared_keys: str = ""
    home_keys: str = ""
    system: str = ""
    """The store path of the system that it runs."""
    next_boot: str = ""
    """That of the system which it would boot."""
    unloaded: tuple[str, ...] = ()
    """The parts of that system which only a reboot loads, such as a new kernel."""
    profile: str = ""
    """The Nix profile that holds that system."""
    boot_loader: str = ""
    """Its name, if it can start a system once."""
    booted_facts: Mapping[str, str] = field(default_factory=dict)
    on_trial: bool = False
    program: str = ""
    """It is the path of kubegen-node, if the machine has that."""
    deployed: str = ""
    """Its record of the checkout that was last deployed to the cluster."""
    release: str = ""
    build_id: str = ""
    lacks_memory_cgroup: bool = False
    architecture: str = ""
    host_name: str = ""
    clock_ahead: float = 0
    """Of this machine's clock, by at least so many seconds. It is negative for one that is behind."""
    links: Mapping[IP, frozenset[Range]] = field(default_factory=dict)
    """For each of its addresses, what that interface reaches without a router."""
    vitals: Vitals = field(default_factory=Vitals)
    """Empty unless the probe has asked for them."""

    @classmethod
    def parse(cls, node: Node, said: Mapping[str, str]) -> Self:
        protocol = int(found[1]) if (found := re.search(r"(?m)^PROTOCOL=([0-9]+)$", said["facts"])) else 1
        if protocol > PROTOCOL:
            message = f"{node.name} speaks protocol {protocol}, and this kubegen knows only {PROTOCOL}"
            raise KubegenError(message, "A newer kubegen has deployed it. Upgrade kubegen.")
        report = parse_json(Report, said["node"]) if said["node"] else _of_protocol_1(said)
        problems = [*map(str, report.troubles), *said["problems"].splitlines()]
        if protocol > 1 and not said["node"]:
            problems.append("`kubegen-node probe` fails")
        parts = (
            dict(re.findall(r"(?m)^(\S+) ?(.*)$", said[name])) for name in ("next-parts", "booted-parts")
        )
        return cls(
            node,
            identity=said["identity"],
            facts=parse_variables(said["facts"]),
            cas={name: said[name].encode() for name in ("kubernetes-ca", "etcd-ca") if name in said},
            keys={line[66:].removeprefix("./"): line[:64] for line in said["keys"].splitlines()},
            epoch=Epoch.parse(said["epoch"].encode()),
            traces=tuple(said["traces"].splitlines()),
            has_data="data" in said,
            was_member="was-member" in said,
            switching=said["switch"] in ("active", "activating"),
            api_ready=report.api_ready,
            service_problems=tuple(problems),
            etcd=report.etcd,
            members=report.members,
            runs_sshd="active" in said["sshd"].split(),
            ssh_port=int(said["connection"].split()[-1]) if said["connection"] else None,
            declared_keys=said["declared-keys"],
            home_keys=said["home-keys"],
            system=said["system"],
            next_boot=said["next-boot"],
            unloaded=nixos.unloaded(*parts),
            profile=said["profile"],
            boot_loader=report.boot_loader,
            booted_facts=parse_variables(said["booted-facts"]),
            on_trial=said["trial"] in ("active", "activating"),
            program=said["program"].partition("\n")[0],
            deployed=said["deployed"],
            release=parse_variables(said["os-release"]).get("VERSION_ID", ""),
            build_id=parse_variables(said["os-release"]).get("BUILD_ID", ""),
            lacks_memory_cgroup="controllers" in said and "memory" not in said["controllers"].split(),
            architecture=said["architecture"],
            host_name=said["host-name"],
            links=_links(said["addresses"], said["links"]),
            vitals=report.vitals,
        )

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def machine_id(self) -> str:
        return self.identity.partition("\n")[0]

    @property
    def boot_id(self) -> str:
        return self.identity.rpartition("\n")[2]

    @property
    def platform(self) -> str:
        return f"{self.architecture}-linux"

    @property
    def reboot_reason(self) -> str | None:
        if self.system != self.next_boot:
            return "the running system is not the boot default"
        return f"new {', '.join(self.unloaded)}" if self.unloaded else None

    @property
    def trial_loader(self) -> str:
        """Its boot loader, if a new kernel can be tried with a way back.

        A kernel that fails is followed by the last one that booted, with that one's whole system. So that
        system must not be of an earlier Kubernetes or etcd than the data.
        """
        versions = ("KUBERNETES", "KUBELET", "ETCD") if self.unloaded and self.booted_facts else ()
        is_safe = all(self.booted_facts.get(name) == self.facts.get(name) for name in versions)
        return self.boot_loader if is_safe else ""

    def problems(self, distribution: Distribution) -> list[str]:
        """Why this node does not do its job, as far as the machine itself can tell."""
        if self.error:
            return [self.error.message]
        if not self.facts:
            return ["it has not been deployed"]
        found = ["a switch is still running"] if self.switching else []
        if self.node.runs_etcd and not distribution.embeds_etcd and not self.members:
            found.append("etcd is not part of a quorum" if self.has_data else "etcd has not joined a cluster")
        if self.node.is_control_plane and not self.api_ready:
            found.append("the API server is not ready")
        return [*found, *self.service_problems]


def _of_protocol_1(said: Mapping[str, str]) -> Report:
    members = parse_members(said["etcd-members"]) or by_node_name(parse_members(said["k3s-members"]))
    return Report((), said["api"] == "ok", Status.parse(said["etcd-status"]), members)


def _links(addresses: str, routes: str) -> dict[IP, frozenset[Range]]:
    direct = re.findall(r"(?m)^([0-9a-f]*[.:][0-9a-f.:/]+) dev (\S+)", routes)
    return {
        ip_interface(address).ip: frozenset(ip_network(to) for to, through in direct if through == device)
        for device, address in re.findall(r"(?m)^[0-9]+: (\S+) +inet6? (\S+)", addresses)
    }


def probe(host: Host, *, retry: bool = False, vitals: bool = False) -> Machine:
    text, asked = with_helpers("probe", "report", "traces", "protocol_1"), time.time()
    arguments = (host.node.key_dir, host.user, CONSTANTS["trialDir"], *["--vitals"] * vitals)
    try:
        said = reported(host.run(text, *arguments, timeout=90, retry=retry))
    except KubegenError as error:
        return Machine(host.node, error.problems[0], isinstance(error, Unreachable) and error.was_dropped)
    # It has read its clock at some time between the question and the answer.
    clock = float(said["clock"] or asked)
    return replace(Machine.parse(host.node, said), clock_ahead=clock - min(max(clock, asked), time.time()))


def probe_all(cluster: Cluster, needed: Iterable[Node], others: Iterable[Node] = ()) -> dict[str, Machine]:
    """The `needed` nodes get their retries, the `others` one attempt."""
    attempts = [*((node, True) for node in needed), *((node, False) for node in others)]
    seen = parallel_map(lambda attempt: probe(Host.of(cluster, attempt[0]), retry=attempt[1]), attempts)
    return {machine.name: machine for machine in sorted(seen, key=lambda machine: machine.name)}


def survey(cluster: Cluster, nodes: Iterable[Node]) -> dict[str, Machine]:
    """With their vitals, and many at once. Only the core's connections stay open."""

    def look(host: Host) -> Machine:
        return probe(host if is_core(host.node) else host.anew, vitals=True)

    hosts = [Host.of(cluster, node) for node in nodes]
    direct = (host for host in hosts if "ProxyCommand" not in host.settings)
    seen = {machine.name: machine for machine in parallel_map(look, direct, _AT_ONCE)}
    # The user's own config may name a jump host too, and its sshd drops connections when too many come.
    others = (host for host in hosts if host.name not in seen or seen[host.name].was_dropped)
    return dict(sorted((seen | {machine.name: machine for machine in parallel_map(look, others)}).items()))


def is_core(node: Node) -> bool:
    return node.runs_etcd or node.is_control_plane
