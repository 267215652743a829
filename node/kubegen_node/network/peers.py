"""Tell who the other nodes are: those that the system was built with, and those that a worker has learnt."""

from pathlib import Path
from typing import Any, NamedTuple

from kubegen_node import files

RUN = Path("/run/kubegen-peers")
TABLE, KEYS = "kubegen-peers", "kubegen-wireguard"

# It has this node's `name`, the `rows` that the system has, and whether it `follows` the control planes.
Known = dict[str, Any]


class Peer(NamedTuple):
    addresses: list[str]
    pods: list[str]


def parse(rows: list[list[str]]) -> dict[str, Peer]:
    """Each row has a name, its addresses and its pod ranges, if it has any."""
    return {row[0]: Peer(row[1].split(","), row[2].split(",") if row[2:] else []) for row in rows}


def everyone(known: Known) -> dict[str, Peer]:
    built_in = {name: Peer(row["addresses"], row["pods"]) for name, row in known["rows"].items()}
    return built_in | parse(learnt(known, TABLE))


def with_pods(known: Known) -> dict[str, Peer]:
    """Return the other nodes that run pods."""
    return {name: peer for name, peer in everyone(known).items() if peer.pods and name != known["name"]}


def is_complete(known: Known) -> bool:
    """A worker that has not heard from the control planes yet must take nobody for gone."""
    return not known["follows"] or (RUN / TABLE).exists()


def learnt(known: Known, name: str) -> list[list[str]]:
    return files.rows(RUN / name) if known["follows"] else []
