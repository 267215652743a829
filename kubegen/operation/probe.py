"""Probe each machine over SSH, to learn what it is really like."""

import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from ipaddress import ip_interface, ip_network
from typing import Self

from kubegen.cluster import Cluster, Distribution, Node
from kubegen.errors import KubegenError, Problem
from kubegen.inventory.types.addresses import IP, Range
from kubegen.ssh import survey
from kubegen.ssh.host import Host, parse_json, parse_report, with_helpers
from kubegen.support.tables import CONSTANTS
from kubegen_node import nixos
from kubegen_node.etcd.client import Member, Status, parse_members
from kubegen_node.keys.epoch import Epoch
from kubegen_node.probe import Report, by_node_name
from kubegen_node.settings import parse_variables
from kubegen_node.vitals import Vitals

# A node that names none speaks the first.
PROTOCOL: int = CONSTANTS["protocol"]
DEPLOYED = f"{CONSTANTS['trialDir']}/deployed.json"

Facts = Mapping[str, str]
_Answer = tuple[Mapping[str, str], float]  # What the script has reported, and how far the clock is ahead.

_PART = re.compile(r"(?m)^(\S+) ?(.*)$")


@dataclass(frozen=True)
class Machine:
    node: Node
    error: Problem | None = None
    """This says why it could not be probed. All other fields are then empty."""
    identity: str = ""
    facts: Facts = field(default_factory=dict)
    """The running system describes itself in these, once kubegen's modules have been deployed."""
    cas: Mapping[str, bytes] = field(default_factory=dict)
    keys: Mapping[str, str] = field(default_factory=dict)
    """This has the SHA-256 of each key file."""
    learnt: Mapping[str, str] = field(default_factory=dict)
    """This has the SHA-256 of what a worker has learnt from each ConfigMap of the control planes."""
    epoch: Epoch | None = None
    traces: tuple[str, ...] = ()
    """Some cluster has left these paths on it."""
    has_data: bool = False
    was_member: bool = False
    switching: bool = False
    api_ready: bool = False
    service_problems: tuple[str, ...] = ()
    etcd: Status | None = None
    members: tuple[Member, ...] = ()
    """This is empty unless the machine is a voting member that reaches a quorum."""
    runs_sshd: bool = False
    ssh_port: int | None = None
    declared_keys: str = ""
    home_keys: str = ""
    system: str = ""
    """This is the store path of the system that it runs, as `next_boot` is of the one that it would boot."""
    next_boot: str = ""
    unloaded: tuple[str, ...] = ()
    """Only a reboot loads these parts of that system, such as a new kernel."""
    profile: str = ""
    """This Nix profile holds that system."""
    boot_loader: str = ""
    """It is named only if it can start a system once."""
    booted_facts: Facts = field(default_factory=dict)
    on_trial: bool = False
    program: str = ""
    """This is the path of kubegen-node, if the machine has that."""
    deployed: str = ""
    """This is its record of the checkout that was last deployed to the cluster."""
    release: str = ""
    build_id: str = ""
    lacks_memory_cgroup: bool = False
    architecture: str = ""
    host_name: str = ""
    clock_ahead: float = 0
    """Its clock is at least so many seconds ahead of the operator's. It is negative if that is behind."""
    links: Mapping[IP, frozenset[Range]] = field(default_factory=dict)
    """For each address, this has the ranges that its interface reaches without a router."""
    vitals: Vitals = field(default_factory=Vitals)
    """They are empty unless the probe has asked for them."""

    @classmethod
    def parse(cls, node: Node, fields: Mapping[str, str]) -> Self:
        protocol = int(match[1]) if (match := re.search(r"(?m)^PROTOCOL=([0-9]+)$", fields["facts"])) else 1
        if protocol > PROTOCOL:
            message = f"{node.name} speaks protocol {protocol}, and this kubegen knows only {PROTOCOL}"
            raise KubegenError(message, "A newer kubegen has deployed it. Upgrade kubegen.")
        report = parse_json(Report, fields["node"]) if fields["node"] else _parse_protocol_1(fields)
        problems = [*map(str, report.troubles), *fields["problems"].splitlines()]
        if protocol > 1 and not fields["node"]:
            problems.append("`kubegen-node probe` fails")
        parts = (dict(_PART.findall(fields[name])) for name in ("next-parts", "booted-parts"))
        return cls(
            node,
            identity=fields["identity"],
            facts=parse_variables(fields["facts"]),
            cas={name: fields[name].encode() for name in ("kubernetes-ca", "etcd-ca") if name in fields},
            keys=_digests(fields["keys"]),
            learnt=_digests(fields["learnt"]),
            epoch=Epoch.parse(fields["epoch"].encode()),
            traces=tuple(fields["traces"].splitlines()),
            has_data="data" in fields,
            was_member="was-member" in fields,
            switching=fields["switch"] in ("active", "activating"),
            api_ready=report.api_ready,
            service_problems=tuple(problems),
            etcd=report.etcd,
            members=report.members,
            runs_sshd="active" in fields["sshd"].split(),
            ssh_port=int(fields["connection"].split()[-1]) if fields["connection"] else None,
            declared_keys=fields["declared-keys"],
            home_keys=fields["home-keys"],
            system=fields["system"],
            next_boot=fields["next-boot"],
            unloaded=nixos.unloaded(*parts),
            profile=fields["profile"],
            boot_loader=report.boot_loader,
            booted_facts=parse_variables(fields["booted-facts"]),
            on_trial=fields["trial"] in ("active", "activating"),
            program=fields["program"].partition("\n")[0],
            deployed=fields["deployed"],
            release=parse_variables(fields["os-release"]).get("VERSION_ID", ""),
            build_id=parse_variables(fields["os-release"]).get("BUILD_ID", ""),
            lacks_memory_cgroup="controllers" in fields and "memory" not in fields["controllers"].split(),
            architecture=fields["architecture"],
            host_name=fields["host-name"],
            links=_links(fields["addresses"], fields["links"]),
            vitals=report.vitals,
        )

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def is_deployed(self) -> bool:
        return bool(self.facts and self.cas)

    @property
    def running_facts(self) -> Facts:
        """Return its facts, unless it has no keys and so runs no cluster."""
        return self.facts if self.cas else {}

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
        """Return its boot loader, if a new kernel can be tried with a way back.

        A kernel that fails is followed by the last one that booted, with that one's whole system. So that
        system must not be of an earlier Kubernetes or etcd than the data.
        """
        versions = ("KUBERNETES", "KUBELET", "ETCD") if self.unloaded and self.booted_facts else ()
        is_safe = all(self.booted_facts.get(name) == self.facts.get(name) for name in versions)
        return self.boot_loader if is_safe else ""

    def problems(self, distribution: Distribution) -> list[str]:
        if self.error:
            return [self.error.message]
        if not self.facts:
            return ["it has not been deployed"]
        own = ["a switch is still running"] if self.switching else []
        if self.node.runs_etcd and not distribution.embeds_etcd and not self.members:
            own.append("etcd is not part of a quorum" if self.has_data else "etcd has not joined a cluster")
        if self.node.is_control_plane and not self.api_ready:
            own.append("the API server is not ready")
        return [*own, *self.service_problems]


def _digests(listing: str) -> dict[str, str]:
    return {line[66:].removeprefix("./"): line[:64] for line in listing.splitlines()}


def _parse_protocol_1(fields: Mapping[str, str]) -> Report:
    members = parse_members(fields["etcd-members"]) or by_node_name(parse_members(fields["k3s-members"]))
    return Report((), fields["api"] == "ok", Status.parse(fields["etcd-status"]), members)


def _links(addresses: str, routes: str) -> dict[IP, frozenset[Range]]:
    direct = re.findall(r"(?m)^([0-9a-f]*[.:][0-9a-f.:/]+) dev (\S+)", routes)
    return {
        ip_interface(address).ip: frozenset(ip_network(to) for to, through in direct if through == device)
        for device, address in re.findall(r"(?m)^[0-9]+: (\S+) +inet6? (\S+)", addresses)
    }


def probe(host: Host, *, retry: bool = False) -> Machine:
    try:
        answer = _ask(host, retry=retry)
    except KubegenError as error:
        return _machine(host.node, error)
    return _machine(host.node, answer)


def _machine(node: Node, answer: _Answer | KubegenError) -> Machine:
    if isinstance(answer, KubegenError):
        return Machine(node, answer.problems[0])
    fields, clock_ahead = answer
    return replace(Machine.parse(node, fields), clock_ahead=clock_ahead)


def _ask(host: Host, *, retry: bool, vitals: bool = False, brief: bool = False) -> _Answer:
    """A `brief` probe only tells which machine answers, and whether it has been deployed."""
    text, asked = with_helpers("probe", "report", "traces", "protocol_1"), time.time()
    flags = ["--brief"] * brief + ["--vitals"] * vitals
    arguments = (host.node.key_dir, host.user, CONSTANTS["trialDir"], *flags)
    fields = parse_report(host.run(text, *arguments, timeout=90, retry=retry))
    # It has read its clock at some time between the question and the answer.
    clock = float(fields["clock"] or asked)
    return fields, clock - min(max(clock, asked), time.time())


def probe_all(
    cluster: Cluster,
    needed: Iterable[Node],
    others: Iterable[Node] = (),
    *,
    vitals: bool = False,
    core_briefly: bool = False,
) -> dict[str, Machine]:
    """Probe these nodes. The `needed` ones get their retries, and the `others` one attempt.

    Of many nodes, or when only the `vitals` are wanted, just the core's connections stay open.
    """
    retries = {node.name: node for node in needed}
    hosts = [Host.for_node(cluster, node) for node in (*retries.values(), *others)]
    is_survey = vitals or len(hosts) > survey.AT_ONCE

    def look(host: Host) -> _Answer:
        way = host.anew if is_survey and not is_core(host.node) else host
        brief = core_briefly and is_core(host.node)
        return _ask(way, retry=host.name in retries, vitals=vitals, brief=brief)

    answers = sorted(survey.ask_all(hosts, look, widely=is_survey), key=lambda pair: pair[0].name)
    return {node.name: _machine(node, answer) for node, answer in answers}


def is_core(node: Node) -> bool:
    return node.runs_etcd or node.is_control_plane
