"""Talk to etcd through etcdctl, which takes its certificates from the environment."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from kubegen_node import files, process
from kubegen_node.process import Failed


@dataclass(frozen=True)
class Member:
    """It is an entry in etcd's list, and has no name until it has started."""

    id: str
    name: str
    peer_urls: tuple[str, ...]
    learner: bool
    client_urls: tuple[str, ...] = ()


@dataclass(frozen=True)
class Status:
    """A running member says this of itself, with or without a quorum."""

    cluster_id: str
    id: str
    version: str
    revision: int
    size: int
    leads: bool
    errors: tuple[str, ...]
    in_use: int = 0
    """A defragmentation would leave this much of `size`."""
    quota: int = 0
    """etcd 3.5 does not say."""

    @classmethod
    def parse(cls, text: str) -> Self | None:
        if not (answers := json.loads(text or "null")):
            return None
        status, header = answers[0]["Status"], answers[0]["Status"]["header"]
        return cls(
            cluster_id=f"{header['cluster_id']:x}",
            id=f"{header['member_id']:x}",
            version=status["version"],
            revision=header.get("revision", 0),
            size=status.get("dbSize", 0),
            leads=status.get("leader") == header["member_id"],
            errors=tuple(status.get("errors", ())),
            in_use=status.get("dbSizeInUse", 0),
            quota=status.get("dbSizeQuota", 0),
        )


def parse_members(text: str) -> tuple[Member, ...]:
    return tuple(
        Member(
            f"{entry['ID']:x}",
            entry.get("name", ""),
            tuple(entry["peerURLs"]),
            entry.get("isLearner", False),
            tuple(entry.get("clientURLs", ())),
        )
        for entry in json.loads(text or "{}").get("members", ())
    )


@dataclass(frozen=True)
class Client:
    endpoint: str = "https://127.0.0.1:2379"
    run: Callable[..., str] = process.run
    """It runs a command on a member's node, and raises `Failed` if that fails."""

    def at(self, endpoint: str) -> Self:
        return replace(self, endpoint=endpoint)

    def call(self, *arguments: str) -> str:
        return self.run("etcdctl", f"--endpoints={self.endpoint}", "--dial-timeout=2s", *arguments)

    def attempt(self, *arguments: str) -> str | None:
        with suppress(Failed):
            return self.call(*arguments)
        return None

    def members(self) -> tuple[Member, ...]:
        """Only a voting member that reaches a quorum lists any."""
        return parse_members(self.attempt("member", "list", "--write-out=json") or "")

    def status(self) -> Status | None:
        return Status.parse(self.attempt("endpoint", "status", "--write-out=json") or "")

    def has_quorum(self) -> bool:
        """This reads a key, since `endpoint health` would fail for an alarm alone."""
        return self.attempt("get", "health") is not None


def has_data(folder: Path) -> bool:
    return (folder / "member/wal").is_dir()


def note_membership(was_member: Path, bootstrap_request: Path) -> None:
    """Remember that this node has had data, in a place that outlasts a wipe of them."""
    if not was_member.exists():
        files.replace(was_member, "")
        files.flush(was_member.parent)
    bootstrap_request.unlink(missing_ok=True)
