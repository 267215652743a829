"""Adopts an installed machine's own configuration in place of the placeholder."""

import io
import re
import stat
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from kubegen.errors import KubegenError
from kubegen.operate import access, preflight
from kubegen.operate.deploy import is_placeholder
from kubegen.project import Project
from kubegen.remote import preview
from kubegen.remote.probe import probe
from kubegen.remote.ssh import Host
from kubegen.support import files

FOLDER = "machine"
_CONFIGURATION = f"""# This file is yours. {FOLDER}/ is what the machine had in /etc/nixos.
{{
  imports = [ ./{FOLDER}/configuration.nix ];
}}
"""
_FETCH = """[[ -e /etc/nixos/configuration.nix ]] || exit 0
cd /etc/nixos
tar -c --dereference --hard-dereference --exclude-vcs --exclude={result,'result-*',flake.lock} .
"""
_PRIVATE = re.compile(rb"PRIVATE KEY-----|AGE-SECRET-KEY-")


@dataclass(frozen=True)
class Adopted:
    written: list[str]
    withheld: list[str]
    """Files that look secret. All of a flake ends up in the Nix store, where everyone can read it."""


def adopt(project: Project, name: str, nix_arguments: Sequence[str]) -> Adopted:
    cluster = project.current()
    node, here = cluster.node(name), f"hosts/{name}"
    if cluster.spec.flake:
        raise KubegenError(
            "the hosts are in your own flake, and have their hardware there", "Run `kubegen deploy`."
        )
    if not is_placeholder(project, node):
        remedy = "To start again, delete it and run `kubegen render`."
        raise KubegenError(f"{here}/configuration.nix is not the placeholder", remedy)

    host = Host.of(cluster, node)
    machine = probe(host, retry=True)
    preflight.require([machine.error] if machine.error else [])
    contents, withheld = _unpack(name, host.run(_FETCH))
    wanted = {f"{here}/{FOLDER}/{path}": content for path, content in contents.items()}
    for path, content in wanted.items():
        if files.read(project.out / path) not in (None, content):
            raise KubegenError(f"{path} differs from the machine's file", "Move it away.")

    with tempfile.TemporaryDirectory() as folder:
        files.write(Path(folder), contents)
        try:
            next_system = preview.evaluate(
                project.flake, host, nix_arguments, adopting=Path(folder).resolve() / "configuration.nix"
            )
        except KubegenError as error:
            left = f"\n    These look secret, and were left out: {', '.join(withheld)}" if withheld else ""
            message = f"the configuration in /etc/nixos on {name} does not evaluate in this flake"
            raise KubegenError(message, error.problems[0].remedy + left) from None
    if problem := access.lockout(host, machine, next_system.login):
        remedy = f"/etc/nixos there is not what the machine runs. Fix it, or write {here}/configuration.nix."
        raise KubegenError(problem.message, remedy)

    # The placeholder goes last, and whatever the user has added to it is kept.
    before = (project.out / here / "configuration.nix").read_text()
    edited = re.sub(
        r"(?m)^([^#\n]*?)[./]*modules/flake/placeholder\.nix", rf"\1./{FOLDER}/configuration.nix", before
    )
    untouched = re.sub(r"(?m)^#.*|\s", "", edited) == re.sub(r"(?m)^#.*|\s", "", _CONFIGURATION)
    wanted[f"{here}/configuration.nix"] = (_CONFIGURATION if untouched else edited).encode()
    with files.locked(project.out):
        files.write(project.out, wanted)
    return Adopted(sorted(wanted), withheld)


def _unpack(name: str, archive: bytes) -> tuple[dict[str, bytes], list[str]]:
    if not archive:
        remedy = f"Write hosts/{name}/configuration.nix yourself, or name the flake that has it with `flake`."
        raise KubegenError(f"{name} has no /etc/nixos/configuration.nix", remedy)
    contents, withheld = {}, []
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for entry in tar:
            path = PurePosixPath(entry.name)
            if not entry.isfile() or path.is_absolute() or ".." in path.parts:
                continue
            content = (tar.extractfile(entry) or io.BytesIO()).read()
            public = all(
                tar.getmember(f"./{each}").mode & stat.S_IROTH for each in (path, *path.parents[:-1])
            )
            if _PRIVATE.search(content) or not public:
                withheld.append(str(path))
            else:
                contents[str(path)] = content
    return contents, sorted(withheld)
