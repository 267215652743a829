"""Implement `kubegen-etcd bootstrap`, which asks this waiting member to start a new cluster."""

import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kubegen_node import files
from kubegen_node.etcd import client
from kubegen_node.etcd.client import Client
from kubegen_node.process import Refusal


@dataclass(frozen=True)
class Settings:
    unit: str
    endpoint: str
    peer_port: int
    data_dir: Path
    peers: Path
    was_member: Path
    bootstrap_request: Path


def main(settings: Settings, *arguments: str) -> None:
    if arguments not in (("bootstrap",), ("bootstrap", "--force")):
        raise Refusal("usage: kubegen-etcd bootstrap [--force] | ctl ETCDCTL-ARGUMENTS")
    require_new_cluster(settings, force="--force" in arguments)
    settings.bootstrap_request.touch()
    deadline = time.monotonic() + 120
    while not Client(settings.endpoint).members():
        if time.monotonic() > deadline:
            raise Refusal(f"etcd did not come up. See: journalctl -u {settings.unit}")
        time.sleep(0.5)
    print("etcd is bootstrapped. The other members join by themselves.")


def require_new_cluster(settings: Settings, *, force: bool) -> None:
    if not settings.bootstrap_request.parent.is_dir():
        raise Refusal(f"{settings.unit}.service is not running here. Are its keys in place?")
    if client.has_data(settings.data_dir):
        raise Refusal("This member already belongs to a cluster.")
    if settings.was_member.exists() and not force:
        remedy = "It rejoins once a quorum is up; --force bootstraps an empty cluster."
        raise Refusal(f"This was a member before. {remedy}")
    # Only a member with data listens, whether it has a quorum or not.
    for name, address, _ in files.rows(settings.peers):
        with suppress(OSError), socket.create_connection((address, settings.peer_port), timeout=3):
            raise Refusal(
                f"{name} already belongs to a cluster. This member joins it once that has a quorum."
            )
