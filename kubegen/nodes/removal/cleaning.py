"""Take the cluster off one machine that answers. Its system stays, and so do its data."""

from kubegen.keys import leftovers
from kubegen.operation import Machine, Operation, delivery
from kubegen.pki.store import archive
from kubegen.ssh.host import script
from kubegen_node.keys import epoch


def clean(operation: Operation, machine: Machine, node_program: str, occasion: str) -> None:
    """Clean the machine. `occasion` goes into the name of the data that are moved aside."""
    name, host, keyring = machine.name, operation.host(machine.node), operation.keyring
    # The empty set must be newer than any that came with its system, or the next boot would unseal that.
    own = keyring.epoch(name, next_revision=True)
    revision = max(own.revision, machine.epoch.revision + 1 if machine.epoch else 0)
    empty = {epoch.FILE: own._replace(revision=revision).dump()}
    host.run(delivery.INSTALL, machine.facts.get("KEY_DIR", host.node.key_dir), stdin=archive.key_set(empty))
    if not machine.facts:
        operation.log(f"{name}: its key files are deleted")
        return
    paths = (path for path in leftovers.held(keyring.store, name) if path != epoch.FILE)
    host.call(node_program, "clean", "stop", *paths)
    operation.log(f"{name}: its services are stopped, and its key files deleted")
    suffix = f"{occasion}-{keyring.now:%Y%m%dT%H%M%SZ}"
    has_own_etcd = machine.has_data and not operation.distribution.embeds_etcd
    moved = host.run(script("restore"), "move_aside", suffix).decode().strip() if has_own_etcd else ""
    moved += host.ask(str, node_program, "clean", "remove", suffix)
    operation.log(f"{name}: its pods, mounts, network interfaces and firewall rules are gone")
    if moved:
        operation.log(f"{name}: its etcd data are in {moved}")
