"""Start etcd.

A member without data bootstraps a cluster only when it is asked to: on a new disk, not even a sole member can
tell that there never was one. Otherwise it waits, joins as a learner, and has itself promoted.
"""

import os
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from kubegen_node import files, process
from kubegen_node.etcd import client
from kubegen_node.etcd.client import Client, Member
from kubegen_node.network import links
from kubegen_node.process import Progress


@dataclass(frozen=True)
class Settings:
    address: str
    data_dir: Path
    peers: Path
    """Each line holds another member's name, address and client URL."""
    was_member: Path
    bootstrap_request: Path


class Step(Enum):
    WAIT_FOR_QUORUM = auto()
    ADD_LEARNER = auto()
    START = auto()
    REPORT_CLASH = auto()
    REPORT_TWIN = auto()
    REMOVE_ENTRY = auto()


def next_step(members: Sequence[Member], own: Member, answers: Callable[[Member], bool]) -> Step:
    """Decide what a member without data does next, in a cluster that lists these members."""
    if not members:
        return Step.WAIT_FOR_QUORUM
    if (entry := entry_of(own, members)) is None:
        return Step.ADD_LEARNER
    if not entry.name:
        return Step.START
    if entry.name != own.name or set(entry.peer_urls) != set(own.peer_urls):
        return Step.REPORT_CLASH
    return Step.REPORT_TWIN if answers(entry) else Step.REMOVE_ENTRY


def entry_of(own: Member, members: Sequence[Member]) -> Member | None:
    matches = (
        entry for entry in members if entry.name == own.name or set(entry.peer_urls) == set(own.peer_urls)
    )
    return next(matches, None)


def initial_cluster(own: Member, members: Sequence[Member]) -> str:
    entry = entry_of(own, members)
    names = ((own.name if member is entry else member.name or member.id, member) for member in members)
    return ",".join(f"{name}={url}" for name, member in names for url in member.peer_urls)


def main(settings: Settings) -> None:
    own = Member(
        "", os.environ["ETCD_NAME"], tuple(os.environ["ETCD_INITIAL_ADVERTISE_PEER_URLS"].split(",")), True
    )
    progress = Progress()
    while not links.interface_of(settings.address):
        progress(f"Waiting for this host to have the address {settings.address}.")
        time.sleep(1)
    while (variables := how_to_start(settings, own, progress)) is None:
        time.sleep(1)
    if child := os.fork():
        os.waitpid(child, 0)
        process.become("etcd", env=variables)
    if not os.fork():  # a grandchild, since etcd would never reap a child
        _settle(settings, own)


def how_to_start(settings: Settings, own: Member, progress: Progress) -> dict[str, str] | None:
    """Take one step towards membership, and return etcd's further variables once it can start."""
    if client.has_data(settings.data_dir):
        return {}
    if settings.bootstrap_request.exists():
        print("Bootstrapping a new cluster.")
        return {
            "ETCD_INITIAL_CLUSTER": initial_cluster(own, [own]),
            "ETCD_INITIAL_CLUSTER_STATE": "new",
            # With a token of its own, it can never be taken for an earlier cluster of the same members.
            "ETCD_INITIAL_CLUSTER_TOKEN": str(uuid.uuid4()),
        }
    peer, members = _find_quorum(settings)
    entry, urls = entry_of(own, members) or own, ",".join(own.peer_urls)
    match next_step(members, own, lambda other: bool(Client(",".join(other.client_urls)).status())):
        case Step.WAIT_FOR_QUORUM:
            bootstrapping = "To bootstrap a new cluster, run `kubegen-etcd bootstrap` on one member."
            progress(f"Waiting for a quorum to join. {bootstrapping}")
        case Step.ADD_LEARNER:
            if peer.attempt("member", "add", own.name, f"--peer-urls={urls}", "--learner") is not None:
                return how_to_start(settings, own, progress)
            progress(
                "Waiting for the cluster to take a learner. It takes one at a time, while it is healthy."
            )
        case Step.START:
            print(f"Joining as a learner: {initial_cluster(own, members)}")
            return {"ETCD_INITIAL_CLUSTER": initial_cluster(own, members)}
        case Step.REPORT_CLASH:
            other = f"{entry.name} at {','.join(entry.peer_urls)}"
            progress(f"The member {other} clashes with this one, {own.name} at {urls}. Remove it first.")
        case Step.REPORT_TWIN:
            progress(
                f"Another machine answers as {entry.name} at {entry.client_urls[0]}, so its entry stays."
            )
        case Step.REMOVE_ENTRY:
            progress(f"Replacing the silent entry {entry.id}, whose data this member has lost.")
            peer.attempt("member", "remove", entry.id)
    return None


def _find_quorum(settings: Settings) -> tuple[Client, tuple[Member, ...]]:
    for _, _, url in files.rows(settings.peers):
        if members := Client(url).members():
            return Client(url), members
    return Client(""), ()


def _settle(settings: Settings, own: Member) -> None:
    """This runs beside etcd at every start, since a learner may have been stopped before its promotion."""
    while not client.has_data(settings.data_dir):
        time.sleep(0.2)
    client.note_membership(settings.was_member, settings.bootstrap_request)
    while not Client(os.environ["ETCD_ADVERTISE_CLIENT_URLS"].split(",")[0]).members():
        peer, members = _find_quorum(settings)
        entry = entry_of(own, members)
        if entry and entry.learner and peer.attempt("member", "promote", entry.id) is not None:
            print("Promoted to a voting member.")
        time.sleep(1)
