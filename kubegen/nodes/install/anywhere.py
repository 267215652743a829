"""Run nixos-anywhere, with the files that the first boot needs."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from kubegen.cluster import Cluster, Node, machines
from kubegen.errors import KubegenError
from kubegen.inventory.encrypted import Ciphertext
from kubegen.nodes.install.probe import Hardware
from kubegen.pki import decrypted
from kubegen.project import Project
from kubegen.ssh import host as ssh
from kubegen.ssh.host import Host
from kubegen.support import files, process

Files = Mapping[str, bytes]

PROGRAM = "nixos-anywhere"
KEY_FLAG = "--disk-encryption-keys"
# These would send it to another machine or system than the one that was confirmed, or drop the keys.
OWNED_FLAGS = ("-f", "--flake", "--target-host", "-s", "--store-paths", "--extra-files", "-p", "--ssh-port")


def run(
    project: Project, cluster: Cluster, host: Host, hardware: Hardware, keys: Files, passed: Sequence[str]
) -> None:
    node = host.node
    if node.settings.persistence:
        host.run(ssh.script("host_keys"), machines.host_key_dir(node))
    # The runtime folder is in memory, which keeps the keys off the operator's other disks.
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    parent = runtime if os.access(runtime, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="kubegen-", dir=parent) as name:
        scratch = Path(name)
        project.refuse_inside(scratch, "the temporary folder")
        _stage(scratch / "root", node.key_dir, keys, mode=0o700)
        # With its old host keys, the machine is still the one that known_hosts or `ssh.hostKey` names.
        _stage(scratch / "root", machines.host_key_dir(node), hardware.private_host_keys, mode=0o755)
        _wrap_ssh(scratch / "bin/ssh", host, hardware.host_key)
        flags = [*_arguments(cluster, host, scratch / "root"), *_disk_keys(cluster, node, scratch), *passed]
        environment = os.environ | {"PATH": f"{scratch / 'bin'}{os.pathsep}{os.environ['PATH']}"}
        with process.start([PROGRAM, *flags], cwd=project.flake, env=environment) as child:
            status = child.wait()
    if status:
        remedy = "Fix what it reports parent, then install again: with --user root once the installer runs."
        raise KubegenError(f"{PROGRAM} ended with status {status} on {node.name}", remedy)


def _arguments(cluster: Cluster, host: Host, extra_files: Path) -> list[str]:
    settings = host.node.settings.ssh
    # nixos-anywhere puts the destination into URLs without brackets, so IPv6 travels as ssh's HostName.
    destination = f"{host.user}@{host.name}" if ":" in host.address else host.destination
    flags = {
        "--flake": f".#{host.node.flake_attr}",
        "--target-host": destination,
        "--extra-files": extra_files,
        "--ssh-port": host.settings.get("Port"),
        "-i": settings.identity_file and cluster.inventory.path(settings.identity_file).absolute(),
        "--build-on": "remote" if settings.build_on_target else None,
    }
    return [word for flag, value in flags.items() if value for word in (flag, str(value))]


def _disk_keys(cluster: Cluster, node: Node, scratch: Path) -> Iterator[str]:
    for number, (target, source) in enumerate(machines.described(node).key_files().items()):
        file = cluster.inventory.path(source).absolute()
        if ciphertext := Ciphertext.at(file):
            file = scratch / f"disk-key-{number}"
            files.write(scratch, {file.name: decrypted.decrypt(ciphertext)}, private=True)
        yield from (KEY_FLAG, target, str(file))


def _stage(root: Path, folder: str, contents: Files, *, mode: int) -> None:
    target = root / folder.lstrip("/")
    target.mkdir(parents=True, exist_ok=True)
    # The modes of the parent folders reach the machine too, where /var and /etc must stay open to all.
    for parent in target.relative_to(root).parents:
        (root / parent).chmod(0o755)
    target.chmod(mode)
    files.write(target, contents, private=True)


def _wrap_ssh(wrapper: Path, host: Host, host_key: str) -> None:
    """Write an `ssh` whose options come before nixos-anywhere's own, and so win.

    --ssh-option cannot do this: nixos-anywhere has by then turned the check of the host key off, which would
    hand the node's keys to whoever answers, and it splits any option that has spaces, as a ProxyCommand does.
    """
    settings = {"StrictHostKeyChecking": "yes", **ssh.pinned(host_key)}
    if "ProxyCommand" in host.settings:
        settings["ProxyCommand"] = host.settings["ProxyCommand"]
    if ":" in host.address:
        settings["HostName"] = host.address
    command = shlex.join(["ssh", *replace(host, settings=settings).options])
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nPATH={shlex.quote(os.environ["PATH"])}\nexec {command} "$@"\n')
    wrapper.chmod(0o700)
    if not shutil.which(wrapper):
        remedy = "Set XDG_RUNTIME_DIR to a folder that is not mounted with noexec."
        raise KubegenError(f"programs in {wrapper.parent} cannot run", remedy)
