"""Follow what the control planes publish about the nodes, and put their addresses into the firewall.

What arrives is kept on disk, so that a node which boots while the API is away knows what it knew.
"""

import base64
import random
import time
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from itertools import cycle
from pathlib import Path
from threading import Lock, Thread

from kubegen_node import files, process
from kubegen_node.agent.api import Api, ApiError
from kubegen_node.network import peers
from kubegen_node.process import Progress, Refusal

# Every worker keeps this folder's parent across a reboot, and `clean` empties it.
KEPT = Path("/var/lib/kubelet/kubegen-peers")

_CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
_FAMILIES = {"ip": "ipv4_addr", "ip6": "ipv6_addr"}
_installing = Lock()


@dataclass(frozen=True)
class Settings:
    servers: list[str]
    ca: str
    identity: list[str]
    """These are the files of a certificate and its key."""
    published: list[str]
    known: peers.Known
    tables: list[str]
    iptables: list[str]
    """The host's firewall has a chain for each of these families."""


def main(settings: Settings, verb: str) -> None:
    if verb == "load":
        return load(settings)
    threads = [Thread(target=_follow, args=(settings, name), daemon=True) for name in settings.published]
    for thread in threads:
        thread.start()
    while all(thread.is_alive() for thread in threads):
        time.sleep(3)
    raise Refusal("Following has ended.")


def load(settings: Settings) -> None:
    for name in settings.published:
        if (KEPT / name).exists() and is_valid(name, text := (KEPT / name).read_text(errors="replace")):
            files.replace(peers.RUN / name, text, 0o644)
    _fill_firewall(settings)


def accept(settings: Settings, name: str, text: str) -> None:
    if not is_valid(name, text):
        raise Refusal(f"The ConfigMap {name} cannot be read, so the last copy stays.")
    with _installing:
        files.replace(peers.RUN / name, text, 0o644)
        _fill_firewall(settings)
    if files.read(KEPT / name) != text.strip():  # This comes last, so that a full disk stops nothing else.
        files.replace(KEPT / name, text)


def is_valid(name: str, text: str) -> bool:
    """Check each word, since they go into the commands of `ip`, `nft` and `wg`."""
    rows = [line.split() for line in text.splitlines()]
    try:
        if name == peers.KEYS:
            return bool(rows) and all(len(base64.b64decode(key, validate=True)) == 32 for _, _, key in rows)
        for peer in peers.parse(rows).values():
            _ = [*map(ip_address, peer.addresses), *map(ip_network, peer.pods)]
    except (IndexError, ValueError):
        return False
    return bool(rows) and "%" not in text  # Python takes any text for the scope of an IPv6 address.


def sets(known: peers.Known) -> dict[tuple[str, str], list[str]]:
    """Return the addresses in each set, by its name and family. lib.nix declares the same sets."""
    everyone = peers.everyone(known).values()
    groups = {"nodes": everyone, "kubelets": [peer for peer in everyone if peer.pods]}
    return {
        (name, family): sorted(
            {a for peer in group for a in peer.addresses if (":" in a) == (family == "ip6")}
        )
        for name, group in groups.items()
        for family in _FAMILIES
    }


def _follow(settings: Settings, name: str) -> None:
    progress = Progress()
    for server in cycle(random.sample(settings.servers, len(settings.servers))):
        try:
            # The files are read each time, since a kubelet may get or renew its certificate by itself.
            for item in Api(server, settings.ca, *settings.identity).watch(_CONFIG_MAPS, name):
                accept(settings, name, rows := item.get("data", {}).get("rows", ""))
                progress(f"{name} has {len(rows.splitlines())} rows.")
        except (ApiError, OSError, Refusal) as error:
            progress(f"Waiting for {name}: {error}")
        time.sleep(2)


def _fill_firewall(settings: Settings) -> None:
    """Write the files that each reload of the firewall includes, and then load them into the running one."""
    wanted = sets(settings.known)
    declarations = "".join(
        f"set {name}-{family} {{ type {_FAMILIES[family]}; elements = {{ {', '.join(addresses)} }}; }}\n"
        for (name, family), addresses in wanted.items()
        if addresses
    )
    files.replace(peers.RUN / "sets.nft", declarations)
    present = process.run("nft", "list", "tables", "inet").split()
    for table in (table for table in settings.tables if table in present):
        flushes = "".join(f"flush set inet {table} {name}-{family}\n" for name, family in wanted)
        process.run("nft", "-f", "-", stdin=f"{flushes}table inet {table} {{\n{declarations}}}\n".encode())
    for family in settings.iptables:
        rules = "".join(f"-A kubegen-nodes -s {address} -j ACCEPT\n" for address in wanted["nodes", family])
        files.replace(
            file := peers.RUN / f"{family}tables", f"*filter\n:kubegen-nodes - [0:0]\n{rules}COMMIT\n"
        )
        process.run(f"{family}tables-restore", "--wait", "--noflush", file)
