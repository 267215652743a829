"""Each node's files are encrypted to its SSH host key, so that a switch delivers them."""

import hashlib
import json
import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from kubegen.cluster import Cluster, Node, machines
from kubegen.errors import Problem
from kubegen.inventory.encrypted import is_age
from kubegen.pki.issuing import Keyring
from kubegen.pki.store import age, archive
from kubegen.pki.store.directory import Store
from kubegen.pki.store.draft import Draft
from kubegen.pki.store.encrypted import FILE
from kubegen.support import files, ownership, process

# age gives other bytes each time, so the store remembers what each ciphertext was made from.
INDEX = "sealed.json"
_KINDS = ("ssh-ed25519", "ssh-rsa")  # all that age can encrypt to


@dataclass
class Sealing:
    stale: dict[str, tuple[str, dict[str, bytes]]] = field(default_factory=dict)  # host key and files
    index: dict[str, dict[str, str]] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)


def path_of(node: str) -> str:
    return f"hosts/{node}/{FILE}"


def present(out: Path) -> set[str]:
    return {str(path.relative_to(out)) for path in out.glob(path_of("*"))}


def owned(cluster: Cluster, store: Store, out: Path, *, inherited: bool = False) -> set[str]:
    """Return the ciphertexts that kubegen wrote; with `inherited`, also for the folder's last cluster."""
    paths = {path: path.split("/")[1] for path in present(out)}
    index = store.read_table(INDEX) if paths else {}
    given = {node.name: node.settings.ssh.host_key or "" for node in cluster.nodes}

    def is_ours(name: str, content: bytes) -> bool:
        known = index.get(name, {})
        if _digest(content) == known.get("sealed"):
            return True
        # It may be ours from another commit, or damaged. Then the host must have been rendered to take it.
        if f"./{FILE};".encode() not in (files.read(out / f"hosts/{name}/default.nix") or b""):
            return False
        if not is_age(content):
            return "hostKey" in known
        keys = {age.tag(key) for key in (known.get("hostKey"), given.get(name)) if key}
        tag = age.sole_ssh_recipient(content)
        return tag is not None and (inherited or tag in keys)

    known = {path: name for path, name in paths.items() if name in index or inherited}
    return {path for path, name in known.items() if ownership.may_replace(out / path, partial(is_ours, name))}


def obstacles(cluster: Cluster, store: Store, out: Path, ours: set[str]) -> Iterator[Problem]:
    others = present(out) - ours if cluster.spec.keys.recipients else set()
    index = store.read_table(INDEX) if others else {}
    for node in (node for node in cluster.nodes if path_of(node.name) in others):
        path = out / path_of(node.name)
        if _host_key(node, index) and not ownership.may_replace(path, lambda _: False):
            remedy = f"{node.name}'s encrypted keys go here. Move it away, or overwrite it with --force."
            yield Problem("kubegen did not write this file", remedy, path)


def plan(keyring: Keyring, out: Path) -> Sealing:
    before, result = keyring.store.read_table(INDEX), Sealing()
    for node in keyring.cluster.nodes:
        if not (host_key := _host_key(node, before)):
            message = f"{node.name} has no known ed25519 or RSA host key, so a switch cannot deliver its keys"
            remedy = "Set its `ssh.hostKey`, or connect to it once; then render again."
            result.warnings.append(Problem(message, remedy, warning=True))
            continue
        contents = keyring.stored_files(node)
        result.index[node.name] = {
            "hostKey": host_key,
            "files": _digest(archive.sums(contents)),
            "sealed": _digest(files.read(out / path_of(node.name)) or b""),
        }
        if result.index[node.name] != before.get(node.name):
            result.stale[node.name] = host_key, contents
    return result


def seal(keyring: Keyring, sealing: Sealing) -> dict[str, bytes]:
    """Return the ciphertexts to write. If they are never written, their digests tell the next render."""
    from concurrent.futures import ThreadPoolExecutor  # a render with a plain store does without it

    def encrypt(name: str) -> tuple[str, bytes]:
        host_key, contents = sealing.stale[name]
        return path_of(name), b"" if is_draft else age.encrypt(archive.key_set(contents), [host_key])

    is_draft = isinstance(keyring.store, Draft)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sealed = dict(pool.map(encrypt, sealing.stale))
    for name in sealing.stale:
        sealing.index[name]["sealed"] = _digest(sealed[path_of(name)])
    before = keyring.store.read_table(INDEX)
    # Of a node that has left, enough stays to know its file. Its next machine has another host key.
    index = {name: {"sealed": entry["sealed"]} for name, entry in before.items()} | sealing.index
    if index != before:
        keyring.store.write({INDEX: json.dumps(index, indent=2).encode()})
    return sealed


def _host_key(node: Node, index: Mapping[str, Mapping[str, str]]) -> str | None:
    """Return the key to encrypt to. A remembered one spares teammates an entry in their own known_hosts."""
    remembered = index.get(node.name, {}).get("hostKey")
    key = node.settings.ssh.host_key or remembered or next(_known_host_keys(node), "")
    return key if key.startswith(_KINDS) else None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _known_host_keys(node: Node) -> Iterator[str]:
    """Yield the host's keys from known_hosts. ssh says how it would look them up, and contacts nothing."""
    port = ["-p", str(node.settings.ssh.port)] if node.settings.ssh.port else []
    options = [*port, "-oCanonicalizeHostname=no", *shlex.split(os.environ.get("NIX_SSHOPTS", ""))]
    lines = process.run(["ssh", "-G", *options, machines.ssh_host(node)]).stdout.decode().splitlines()
    config = dict(line.partition(" ")[::2] for line in lines)
    name = config["hostname"] if config["port"] == "22" else f"[{config['hostname']}]:{config['port']}"
    entries = []
    named = f"{config['userknownhostsfile']} {config['globalknownhostsfile']}".split()
    for file in filter(Path.is_file, (Path(path).expanduser() for path in named)):
        command = ["ssh-keygen", "-F", config.get("hostkeyalias", name), "-f", str(file)]
        printed = process.run(command, check=False).stdout.decode()
        entries += [line.split()[1:3] for line in printed.splitlines()]
    for kind in _KINDS:
        yield from (" ".join(words) for words in entries if words[:1] == [kind])
