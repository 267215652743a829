"""Adopt installed machines' own configurations in place of their placeholders."""

import base64
import io
import json
import re
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from kubegen import secrecy
from kubegen.cluster import Cluster, Node
from kubegen.deploy import fitness
from kubegen.deploy.prepare import is_placeholder
from kubegen.errors import KubegenError, Problem
from kubegen.nix import arguments, hosts
from kubegen.nix.preview import System
from kubegen.operation import Log, Machine, access, preflight, select
from kubegen.operation.probe import probe
from kubegen.project import Project, git
from kubegen.render import inputs, output, writer
from kubegen.ssh import connections
from kubegen.ssh.host import Host, script
from kubegen.support import files
from kubegen.support.waiting import parallel_map

FOLDER = "machine"
_CONFIGURATION = "# This file is yours.\n{\n  imports = [ ./adopted.nix ];\n}\n"
_OWN_FLAKE = (
    "Or keep all hosts in a flake of your own, and name it with the key `flake`: see docs/existing-flake.md."
)


@dataclass(frozen=True)
class Adopted:
    written: list[str]
    withheld: list[str]
    """These files look secret. All of a flake ends up in the Nix store, where everyone can read it."""


@dataclass(frozen=True)
class _Fetched:
    host: Host
    machine: Machine
    contents: dict[str, bytes]
    withheld: list[str]
    parts: list[str]
    """These are the running system's mount points and units."""


def adopt_all(project: Project, names: Sequence[str], flags: Sequence[str], log: Log) -> dict[str, Adopted]:
    """Adopt all of these machines or none. Without names, take each that still has its placeholder."""
    cluster = project.current()
    arguments.announce(project, flags, log)
    nodes = _chosen(project, cluster, names)
    with connections.shared():
        sources = parallel_map(lambda node: _fetch(Host.for_node(cluster, node)), nodes)
    preflight.require(*(_missing_inputs(project, source) for source in sources))
    host_names = [source.machine.host_name for source in sources]
    wanted = {source.host.name: _files(project, source, host_names) for source in sources}
    contents = {path: content for own in wanted.values() for path, content in own.items()}

    with _copy_of(project.out) as draft:
        files.write(draft, contents)
        try:
            previews = hosts.evaluate(draft, nodes, arguments.with_local_inputs(project, flags))
        except hosts.HostFails as error:
            raise _not_evaluating(sources[nodes.index(error.node)], error.reason) from None
    for source in sources:
        name = source.host.name
        if problem := access.lockout(source.host, source.machine, previews[name].login):
            remedy = f"Its /etc/nixos is out of date. Fix that, or write hosts/{name}/configuration.nix."
            raise KubegenError(problem.message, remedy)
        if system := previews[name].system:
            preflight.require(fitness.architecture(source.machine, system), _lost_parts(source, system))
    with files.locked(project.out):
        files.write(project.out, contents)
    return {s.host.name: Adopted(sorted(wanted[s.host.name]), s.withheld) for s in sources}


def _chosen(project: Project, cluster: Cluster, names: Sequence[str]) -> list[Node]:
    if cluster.spec.flake:
        message = "the hosts are in your own flake, and have their hardware there"
        raise KubegenError(message, "Run `kubegen deploy`.")
    nodes = [node for node in select(cluster, names) if node.name in names or is_placeholder(project, node)]
    remedy = "To start again, delete it and run `kubegen render`."
    for node in (node for node in nodes if not is_placeholder(project, node)):
        raise KubegenError(f"hosts/{node.name}/configuration.nix is not the placeholder", remedy)
    if not nodes:
        raise KubegenError("none of these nodes has a placeholder left", "Run `kubegen deploy`.")
    return nodes


def _fetch(host: Host) -> _Fetched:
    machine, name = probe(host, retry=True), host.name
    preflight.require([machine.error] if machine.error else [])
    if "system" in host.node.settings.model_fields_set and host.node.settings.system != machine.platform:
        message = f"{name} is {machine.architecture}, but its `system` is {host.node.settings.system}"
        raise KubegenError(message, "Correct that in the inventory.")
    fields = dict(line.partition(b" ")[::2] for line in host.run(script("configuration")).splitlines())
    contents, withheld = _unpack(base64.b64decode(fields[b"archive"])) if b"archive" in fields else ({}, [])
    remedy = f"Write hosts/{name}/configuration.nix yourself, importing the machine's modules. {_OWN_FLAKE}"
    if secret := {"flake.nix", "configuration.nix"} & set(withheld):
        remedy = "All of a flake ends up in the Nix store. If it holds no secret, let everyone read it."
        raise KubegenError(f"/etc/nixos/{min(secret)} on {name} looks secret", remedy)
    if b"from-flake" in fields and "flake.nix" not in contents:
        raise KubegenError(f"{name} was built from a flake that is not in its /etc/nixos", remedy)
    if b"system-nix" in fields:
        message = f"{name} is built by /etc/nixos/system.nix, whose modules kubegen cannot tell"
        raise KubegenError(message, remedy)
    if not contents:
        raise KubegenError(f"{name} has no /etc/nixos/configuration.nix", remedy)
    parts = [part.replace(r"\040", " ") for part in fields[b"parts"].decode().split()]
    return _Fetched(host, machine, contents, withheld, parts)


def _lost_parts(source: _Fetched, system: System) -> Iterator[Problem]:
    # A machine that is deployed from elsewhere keeps the /etc/nixos of its installation.
    if lost := [part for part in source.parts if part not in system.parts]:
        name = source.host.name
        yield Problem(
            f"/etc/nixos on {name} is not what it runs: it lacks {', '.join(lost)}",
            f"Bring it up to date, or write hosts/{name}/configuration.nix from the configuration in use.",
        )


def _unpack(archive: bytes) -> tuple[dict[str, bytes], list[str]]:
    contents, withheld = {}, []
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for entry in tar:
            path = PurePosixPath(entry.name)
            if not entry.isfile() or path.is_absolute() or ".." in path.parts:
                continue
            content = (tar.extractfile(entry) or io.BytesIO()).read()
            modes = (tar.getmember(f"./{part}").mode for part in (path, *path.parents[:-1]))
            public = all(mode & stat.S_IROTH for mode in modes)
            if secrecy.holds_private_key(content) or not public:
                withheld.append(str(path))
            else:
                contents[str(path)] = content
    return contents, sorted(withheld)


def _missing_inputs(project: Project, source: _Fetched) -> Iterator[Problem]:
    # A machine's flake takes its inputs from the cluster's, so that one lock holds them all.
    if not {"flake.nix", "flake.lock"} <= source.contents.keys():
        return
    flake = (project.out / "flake.nix").read_text()
    lock = json.loads(source.contents["flake.lock"])
    declared = lock["nodes"][lock["root"]].get("inputs", {})
    lacking = (name for name in declared if not re.search(rf'(?<![\w/:-]){re.escape(name)}"?\s*[=.]', flake))
    if lines := [inputs.as_declared(name, lock) for name in lacking]:
        advice = ["Add these to `inputs` in flake.nix, then run this again:", *lines, _OWN_FLAKE]
        message = f"the flake on {source.host.name} has inputs that the cluster's lacks"
        yield Problem(message, "\n    ".join(advice))


def _files(project: Project, source: _Fetched, host_names: list[str]) -> dict[str, bytes]:
    node, machine, here = source.host.node, source.machine, f"hosts/{source.host.name}"
    is_flake = "flake.nix" in source.contents
    wanted = {f"{FOLDER}/{path}": text for path, text in source.contents.items() if path != "flake.lock"}
    wanted["adopted.nix"] = output.fill(
        "adopted.nix",
        imported=not is_flake,
        host_name=(host_names.count(machine.host_name) > 1 or machine.host_name == "nixos") and node.name,
        system=machine.platform != node.settings.system and machine.platform,
    )
    if is_flake:
        wanted["adopted-flake.nix"] = output.fill("adopted-flake.nix", host=machine.host_name)
    for path, content in wanted.items():
        if files.read(project.out / here / path) not in (None, content):
            raise KubegenError(f"{here}/{path} differs from what the machine has", "Move it away.")

    # The placeholder goes last, and whatever the user has added to it is kept.
    before = (project.out / here / "configuration.nix").read_text()
    edited = re.sub(r"(?m)^([^#\n]*?)[./]*modules/flake/placeholder\.nix", r"\1./adopted.nix", before)
    untouched = re.sub(r"(?m)^#.*|\s", "", edited) == re.sub(r"(?m)^#.*|\s", "", _CONFIGURATION)
    wanted["configuration.nix"] = (_CONFIGURATION if untouched else edited).encode()
    return {f"{here}/{path}": content for path, content in wanted.items()}


@contextmanager
def _copy_of(flake: Path) -> Iterator[Path]:
    """Copy what Nix will see after `git add`, so that the result is judged as `deploy` will judge it."""
    with tempfile.TemporaryDirectory() as folder:
        present = (path for path in flake.rglob("*") if path.is_symlink() or not path.is_dir())
        paths = [str(path.relative_to(flake)) for path in present]
        hidden = set(git.untracked(flake, paths)).difference(writer.files_for_nix(flake))
        for path in set(paths) - hidden:
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(flake / path, Path(folder, path), follow_symlinks=False)
        yield Path(folder).resolve()


def _not_evaluating(source: _Fetched, reason: str) -> KubegenError:
    lines = [reason]
    if "pure evaluation mode" in reason:
        advice = "Move such files into /etc/nixos, and make channels inputs."
        lines.append(f"A flake reads nothing outside itself. {advice}")
    if source.withheld:
        lines.append(f"These look secret, and were left out: {', '.join(source.withheld)}")
    message = f"the configuration in /etc/nixos on {source.host.name} does not evaluate in this flake"
    return KubegenError(message, "\n    ".join(lines))
