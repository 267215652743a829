"""Each node's files, encrypted to its SSH host key, so that a switch delivers them."""

import hashlib
import json
import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kubegen import files, process
from kubegen.cluster import Node, machines
from kubegen.errors import Problem
from kubegen.pki import age, archive, deliveries
from kubegen.pki.issuing import Keyring
from kubegen.pki.sealed import FILE

# age gives other bytes each time, so the store remembers what each ciphertext was made from.
_INDEX = "sealed.json"
_KINDS = ("ssh-ed25519", "ssh-rsa")  # all that age can encrypt to


@dataclass
class Sealing:
    stale: dict[str, tuple[str, dict[str, bytes]]] = field(default_factory=dict)
    """The host key and the files of each node whose ciphertext is due."""
    index: dict[str, dict[str, str]] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)


def path_of(node: str) -> str:
    return f"hosts/{node}/{FILE}"


def present(out: Path) -> set[str]:
    return {str(path.relative_to(out)) for path in out.glob(path_of("*"))}


def plan(keyring: Keyring, out: Path) -> Sealing:
    before, result = json.loads(keyring.store.read(_INDEX) or b"{}"), Sealing()
    for node in keyring.cluster.nodes:
        known = before.get(node.name, {})
        # The remembered key spares teammates an entry in their own known_hosts.
        host_key = node.settings.ssh.host_key or known.get("hostKey") or next(_known_host_keys(node), "")
        if not host_key.startswith(_KINDS):
            message = f"{node.name} has no known ed25519 or RSA host key, so a switch cannot deliver its keys"
            remedy = "Set its `ssh.hostKey`, or connect to it once; then render again."
            result.warnings.append(Problem(message, remedy, warning=True))
            continue
        contents = keyring.node_files(node)
        result.index[node.name] = {
            "hostKey": host_key,
            "files": _digest(archive.sums(contents)),
            "sealed": _digest(files.read(out / path_of(node.name)) or b""),
        }
        if result.index[node.name] != known:
            result.stale[node.name] = host_key, contents
    return result


def seal(keyring: Keyring, sealing: Sealing) -> dict[str, bytes]:
    """The ciphertexts to write. If they never are, their digests tell the next render."""
    sealed = {}
    for name, (host_key, contents) in sealing.stale.items():
        sealed[path_of(name)] = age.encrypt(archive.key_set(contents), [host_key])
        sealing.index[name]["sealed"] = _digest(sealed[path_of(name)])
        deliveries.record(keyring.store, name, contents)
    keyring.store.write({_INDEX: json.dumps(sealing.index, indent=2).encode()})
    return sealed


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _known_host_keys(node: Node) -> Iterator[str]:
    """Asks ssh how it would look the host up, which contacts nothing."""
    port = ["-p", str(node.settings.ssh.port)] if node.settings.ssh.port else []
    options = [*port, "-oCanonicalizeHostname=no", *shlex.split(os.environ.get("NIX_SSHOPTS", ""))]
    lines = process.run(["ssh", "-G", *options, machines.ssh_host(node)]).stdout.decode().splitlines()
    config = dict(line.partition(" ")[::2] for line in lines)
    name = config["hostname"] if config["port"] == "22" else f"[{config['hostname']}]:{config['port']}"
    found = []
    for file in f"{config['userknownhostsfile']} {config['globalknownhostsfile']}".split():
        command = ["ssh-keygen", "-F", config.get("hostkeyalias", name), "-f", str(Path(file).expanduser())]
        found += [
            line.split()[1:3] for line in process.run(command, check=False).stdout.decode().splitlines()
        ]
    for kind in _KINDS:
        yield from (" ".join(words) for words in found if words[:1] == [kind])
