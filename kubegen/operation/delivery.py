"""Give a node its keys."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from kubegen.operation.probe import Machine
from kubegen.pki import deliveries
from kubegen.pki.store import archive
from kubegen.pki.store.directory import Store
from kubegen.ssh.host import Host, titled
from kubegen.support import files, resources

# A node runs the same script by itself on a set that came with its system.
INSTALL = titled("install.sh", (resources.MODULES / "keys/install.sh").read_text())


def changed(contents: Mapping[str, bytes], machine: Machine) -> frozenset[str]:
    digests = deliveries.digests(contents)
    return frozenset(path for path, digest in digests.items() if machine.keys.get(path) != digest)


def push(store: Store, host: Host, contents: Mapping[str, bytes]) -> list[str]:
    """Switch the node to these files, all at once. Return the node's account of what that restarted."""
    output = host.run(INSTALL, host.node.key_dir, stdin=archive.key_set(contents))
    with files.locked(store.root):
        deliveries.record(store, host.name, contents)
    return output.decode(errors="replace").splitlines()


def record(store: Store, machines: Iterable[Machine]) -> None:
    """Record the keys that these machines have, since those that came with a switch are known only so."""
    with files.locked(store.root), suppress(OSError):  # A read-only store will do for looking.
        deliveries.record_digests(store, {machine.name: machine.keys for machine in machines})
