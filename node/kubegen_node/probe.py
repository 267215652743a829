"""Report how this node's part of the cluster stands, and change nothing."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from kubegen_node import boot_loader, health, https, process, settings, systemd, vitals
from kubegen_node.boot_loader import Loader
from kubegen_node.etcd import client
from kubegen_node.etcd.client import Member, Status
from kubegen_node.health import Trouble
from kubegen_node.k3s import STATE
from kubegen_node.vitals import Vitals

_ETCDCTL = ("kubegen-etcd", "ctl", "--dial-timeout=2s", "--command-timeout=3s", "--write-out=json")


@dataclass(frozen=True)
class Report:
    troubles: tuple[Trouble, ...] = ()
    api_ready: bool = False
    etcd: Status | None = None
    members: tuple[Member, ...] = ()
    """The list is empty unless this is a voting member that reaches a quorum."""
    boot_loader: Loader = Loader.NONE
    vitals: Vitals = field(default_factory=Vitals)


def main(*flags: str) -> Report:
    facts = settings.facts()
    runs_etcd = _serves(Path(facts["ETCD_DIR"]), "etcd") and bool(shutil.which("kubegen-etcd"))
    runs_k3s = not runs_etcd and _serves(STATE / "db/etcd", "k3s")
    with ThreadPoolExecutor() as pool:  # each question may take seconds on a node that is not well
        api = pool.submit(process.output, "kubegen-kubectl", "get", "--request-timeout=5s", "--raw=/readyz")
        status = (
            pool.submit(process.output, *_ETCDCTL, "endpoint", "status") if runs_etcd or runs_k3s else None
        )
        members = pool.submit(_embedded_members if runs_k3s else _members) if status else None
        troubles = tuple(health.troubles())
        return Report(
            troubles,
            api.result() == "ok",
            Status.parse(status.result()) if status else None,
            members.result() if members else (),
            boot_loader.detect(),
            vitals.read(facts, troubles) if "--vitals" in flags else Vitals(),
        )


def by_node_name(members: tuple[Member, ...]) -> tuple[Member, ...]:
    """Drop the suffix that k3s adds to a node's name each time that it joins etcd."""
    return tuple(replace(member, name=member.name.rpartition("-")[0]) for member in members)


def _serves(data: Path, unit: str) -> bool:
    return client.has_data(data) and systemd.is_active(unit)


def _members() -> tuple[Member, ...]:
    return client.parse_members(process.output(*_ETCDCTL, "member", "list"))


def _embedded_members() -> tuple[Member, ...]:
    answer = https.get("https://127.0.0.1:6443/db/info", ca=STATE / "tls/server-ca.crt")
    return by_node_name(client.parse_members(process.text(answer)))
