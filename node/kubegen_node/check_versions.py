"""Fail a switch that would take this node's control plane or etcd member back, or past a minor version."""

from dataclasses import dataclass
from pathlib import Path

from kubegen_node import files, nixos, process, settings
from kubegen_node.etcd import client
from kubegen_node.process import Refusal
from kubegen_node.versions import Skew, minor_version, skew


@dataclass(frozen=True)
class Settings:
    """They describe the next system, and are None for what it does not run."""

    kubernetes: str | None
    etcdctl: str | None


def main(wanted: Settings) -> None:
    if not settings.FACTS.exists():
        return
    facts, programs, reasons = settings.facts(), nixos.CURRENT / "sw/bin", []
    # Without its keys, a control plane has never started.
    has_keys = files.has_content(Path(facts["KEY_DIR"], "kube/ca.pem"))
    if wanted.kubernetes and (programs / "kubegen-kubectl").exists() and has_keys:
        reasons.append(objection("Kubernetes", facts["KUBERNETES"], wanted.kubernetes))
    if wanted.etcdctl and (programs / "kubegen-etcd").exists() and client.has_data(Path(facts["ETCD_DIR"])):
        running = process.output(programs / "kubegen-etcd", "ctl", "version")
        reasons.append(objection("etcd", running, process.output(wanted.etcdctl, "version")))
    if any(reasons):
        raise Refusal("\n".join(filter(None, reasons)))


def objection(program: str, running: str, wanted: str) -> str | None:
    old, new = minor_version(running), minor_version(wanted)
    if not (old and new and (fault := skew(old, new))):
        return None
    reason = f"cannot go back to {new}" if fault is Skew.DOWNGRADE else f"{new} would skip a minor version"
    remedy = f"If {old} never held data, switch with NIXOS_NO_CHECK=1."
    return f"This node runs {program} {old}, and {reason}. {remedy}"
