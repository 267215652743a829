"""Build systems, and get each into its node's store. Nothing that runs on a node changes."""

import json
import os
import re
import shlex
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path

from kubegen.errors import KubegenError, Problem
from kubegen.nix.evaluation import NIX
from kubegen.nix.flags import Flags
from kubegen.nix.preview import Package
from kubegen.ssh import connections
from kubegen.ssh.host import Host, script
from kubegen.support import process
from kubegen.support.waiting import parallel_map
from kubegen_node.trial.state import NEXT_SYSTEM

# Nix's database, the profile and the activation need this much beyond the system itself.
SPARE_BYTES = 256 * 2**20

_COPIES_AT_ONCE = 4
_UNTRUSTED = rb'"trusted": *(0|false)'


@dataclass
class Builder:
    """It builds systems for these hosts. Both mappings go by the nodes' names."""

    hosts: Mapping[str, Host]
    systems: Mapping[str, Package]
    flags: Flags
    log: Callable[[str], None]
    dry_run: bool = False
    """Kubernetes is then not compiled, and no node keeps its system from the garbage collector."""

    def build_and_copy(self) -> None:
        """Build everything, and check that it fits, before anything is copied."""
        themselves = [name for name in self.systems if self._builds_itself(name)]
        others = [name for name in self.systems if name not in themselves]
        self._require_trust(others)
        self._warn_of_compiling()
        with tempfile.TemporaryDirectory() as roots:
            if others:
                self.log(f"Building on {self.flags.build_host or 'this machine'}")
                self._build([self.systems[name].derivation for name in others], Path(roots, "system"))
            shortages = parallel_map(lambda name: self._shortage(name, built=name in others), self.systems)
            if problems := list(filter(None, shortages)):
                raise KubegenError.of(problems)
            parallel_map(self._build_there, themselves, _COPIES_AT_ONCE)
            parallel_map(self._copy_closure, others, _COPIES_AT_ONCE)

    def _require_trust(self, names: Sequence[str]) -> None:
        # Nix takes paths that nobody has signed only from a trusted user.
        hosts = [host for name in names if (host := self.hosts[name]).needs_sudo and not host.local]
        answers = parallel_map(lambda host: host.run(script("store"), "trust", host.user), hosts)
        refusing = list(compress(hosts, (re.search(_UNTRUSTED, answer) for answer in answers)))
        signing_keys = self._on_builder([*NIX, "config", "show", "secret-key-files"])
        if refusing and not process.run(signing_keys).stdout.strip():
            raise KubegenError.of(
                Problem(
                    f"Nix on {host.name} would refuse its system, since it does not trust {host.user}",
                    f'Add `nix.settings.trusted-users = [ "{host.user}" ];` there and rebuild it once, '
                    "or set `ssh.buildOnTarget`.",
                )
                for host in refusing
            )

    def _warn_of_compiling(self) -> None:
        wanted = {s.compiles["path"]: (name, s.compiles) for name, s in self.systems.items() if s.compiles}
        for path, (name, source) in wanted.items():
            is_here = not process.run(self._on_builder([*NIX, "path-info", path]), check=False).returncode
            if is_here or self.hosts[name].run(script("store"), "has", path):
                continue
            reason = f"this nixpkgs lacks Kubernetes {source['version']}, so it must be compiled"
            if self.dry_run:
                building = f"nix build {source['derivation']}^out"
                remedy = f"A dry run does not. Run `kubegen deploy`, or first `{building}`."
                raise KubegenError(reason, remedy)
            self.log(f"warning: {reason}. That can take an hour.")

    def _on_builder(self, command: list[str]) -> list[str]:
        if not (builder := self.flags.build_host):
            return command
        return ["ssh", *shlex.split(os.environ.get("NIX_SSHOPTS", "")), "--", builder, shlex.join(command)]

    def _builds_itself(self, name: str) -> bool:
        host, platform = self.hosts[name], self.systems[name].built_on
        if self.flags.build_host or host.local:
            return False
        if not host.node.settings.ssh.build_on_target and platform not in self._platforms:
            self.log(f"{name}: builds its own system, since this machine cannot build for {platform}.")
            self.log(f"{name}: to build elsewhere, add `-- --build-host HOST`, or give Nix a remote builder.")
            return True
        return host.node.settings.ssh.build_on_target

    @cached_property
    def _platforms(self) -> set[str]:
        """Return the platforms that Nix builds for, here or on its builders. Other words do no harm."""
        settings = json.loads(process.run([*NIX, "config", "show", "--json", *self.flags.build]).stdout)
        builders = settings["builders"]["value"].split(";")
        files = (Path(entry.strip()[1:]) for entry in builders if entry.strip().startswith("@"))
        listed = " ".join([*builders, *(file.read_text() for file in files if file.is_file())])
        own = [settings["system"]["value"], *settings["extra-platforms"]["value"]]
        return {*own, *listed.replace(",", " ").split()}

    def _build(self, derivations: Sequence[str], root: Path) -> None:
        command = [*NIX, "build", *self.flags.build, *(f"{path}^out" for path in derivations)]
        if builder := self.flags.build_host:
            self._nix("copy", "--derivation", "--to", f"ssh://{builder}", *self.flags.copy, *derivations)
            command = self._on_builder([*command, "--no-link"])
        else:
            command += ["--out-link", str(root)]
        if process.stream(command, show=self.log).returncode:
            raise KubegenError("the build failed", "See Nix's output above. No node was changed.")

    def _shortage(self, name: str, *, built: bool) -> Problem | None:
        sizes = {}
        if built:
            store = ["--store", f"ssh://{self.flags.build_host}"] if self.flags.build_host else []
            listing = self._nix("path-info", *store, "--recursive", "--size", self.systems[name].path)
            sizes = {path: int(size) for path, size in map(str.split, listing.splitlines())}
        room = self.hosts[name].run(script("store"), "room", stdin="\n".join(sizes).encode())
        free, *lacking = room.decode().split()
        if int(free) >= (needed := sum(sizes[path] for path in lacking) + SPARE_BYTES):
            return None
        message = f"the Nix store on {name} has {int(free) >> 20} MiB free, and needs {needed >> 20} MiB"
        return Problem(message, "Make room there, for instance with `nix-collect-garbage`.")

    def _build_there(self, name: str) -> None:
        host, derivation = self.hosts[name], self.systems[name].derivation
        self.log(f"{name}: building there")
        self._nix("copy", "--derivation", "--to", f"ssh://{host.alias}", *self.flags.copy, derivation)
        link = ["--no-link"] if self.dry_run else ["--out-link", str(NEXT_SYSTEM)]
        host.call(*NIX, "build", *self.flags.build, *link, f"{derivation}^out", timeout=None)

    def _copy_closure(self, name: str) -> None:
        host, path, builder = self.hosts[name], self.systems[name].path, self.flags.build_host
        ends = ["--from", f"ssh://{builder}"] if builder else []
        # A builder's paths are not signed. Only a copy into this machine's own store would check that.
        ends += ["--no-check-sigs"] if host.local else ["--to", f"ssh://{host.alias}"]
        if builder or not host.local:
            self.log(f"{name}: copying its system")
            host.call("true")  # This opens the connection again, if it has ended during the build.
            try:
                self._nix("copy", *ends, *self.flags.copy, path)
            except KubegenError as error:
                raise KubegenError(f"cannot copy its system to {name}", error.problems[0].remedy) from None
        if not self.dry_run:
            host.call("nix-store", "--add-root", str(NEXT_SYSTEM), "--realise", path)

    def _nix(self, *arguments: str) -> str:
        return process.run([*NIX, *arguments], env=connections.for_nix()).stdout.decode()
