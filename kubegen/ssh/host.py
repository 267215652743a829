"""Run scripts on a node, as root, through the user's own OpenSSH."""

import base64
import hashlib
import logging
import math
import os
import re
import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import resources
from pathlib import Path
from typing import IO, Any, TypeVar

from pydantic import TypeAdapter

from kubegen.cluster import Cluster, Node, machines
from kubegen.errors import KubegenError
from kubegen.ssh import connections
from kubegen.support import files, process

# Whatever comes before it is from ssh, sudo or a login script.
MARKER = b"kubegen: connected\n"
# Another attempt will not fix these failures.
_LASTING = {
    "Host key verification failed": "Compare the key with the machine's own, then put it in `ssh.hostKey` "
    "or in your known_hosts.",
    "Permission denied": "Check `ssh.user` and `ssh.identityFile`. A key with a passphrase needs ssh-agent.",
    "sudo:": "`ssh.user` must be root, or be allowed to use sudo without a password.",
}

T = TypeVar("T")
Guard = Callable[[], None] | None

_log = logging.getLogger(__name__)
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class Unreachable(KubegenError):
    """The script did not start."""

    was_dropped = False
    """An sshd ended the connection, as a jump host's does when too many come."""


class NoAnswer(KubegenError):
    """A node has stopped answering."""


class ScriptFailed(KubegenError):
    def __init__(self, node: str, status: int, lines: list[str]):
        super().__init__(f"on {node}: {lines[-1]}", "\n    ".join(lines[-20:-1]))
        self.status, self.output = status, "\n".join(lines)


def how_to_reach(name: str) -> str:
    """Return the remedy for a node that has stopped answering, whose journal is out of reach too."""
    return f"Try `kubegen ssh {name}`. If that fails too, check the machine's console, power and network."


@cache
def script(name: str) -> str:
    return titled(f"{name}.sh", (resources.files(__package__) / "scripts" / f"{name}.sh").read_text())


def with_helpers(name: str, *helpers: str) -> str:
    """Return a script that may call these others as functions."""
    functions = "".join(f"{helper}() {{\n{script(helper)}}}\n" for helper in helpers)
    return titled(f"{name}.sh", functions + script(name))


def titled(name: str, text: str) -> str:
    """Put a name on a script, which the log shows in place of the text."""
    return f"# {name}\n{text}"


@dataclass(frozen=True)
class Host:
    node: Node
    user: str
    address: str
    settings: Mapping[str, str]
    """These keywords of ssh_config win over the user's own config, which supplies the rest."""
    guard: Guard = field(default=None, compare=False)
    """It is called before each script, which it prevents by raising."""
    shares: bool = True
    """If so, it uses the node's open connection, which outlives a broken sshd or firewall."""

    @classmethod
    def for_node(cls, cluster: Cluster, node: Node, guard: Guard = None) -> "Host":
        ssh = node.settings.ssh
        settings = {
            "StrictHostKeyChecking": "yes",
            "NoHostAuthenticationForLocalhost": "no",
            "BatchMode": "yes",
            "ConnectTimeout": str(max(1, math.ceil(ssh.connection_timeout))),
            "ServerAliveInterval": "10",
            "ServerAliveCountMax": "6",
        }
        if ssh.port:
            settings["Port"] = str(ssh.port)
        if ssh.identity_file:
            identity = cluster.inventory.path(ssh.identity_file).absolute()
            settings |= {"IdentityFile": _path(identity), "IdentitiesOnly": "yes"}
        if ssh.host_key:
            settings |= pinned(ssh.host_key)
        if through := machines.ssh_jump(cluster, node):
            jump = cls.for_node(cluster, through)
            command = shlex.join(["ssh", *jump.options, jump.destination]).replace("%", "%%")
            settings["ProxyCommand"] = f"{command} -W '[%h]:%p'"
        return cls(node, machines.ssh_user(node), machines.ssh_host(node), settings, guard)

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def local(self) -> bool:
        return self.node.settings.ssh.local

    @property
    def needs_sudo(self) -> bool:
        return os.geteuid() != 0 if self.local else self.user != "root"

    @property
    def destination(self) -> str:
        return f"{self.user}@{self.address}"

    @property
    def options(self) -> list[str]:
        # Nix and nixos-rebuild read NIX_SSHOPTS, so kubegen does too: all must reach the same machine.
        own = [f"-o{keyword}={value}" for keyword, value in self.settings.items()]
        return [*own, *shlex.split(os.environ.get("NIX_SSHOPTS", ""))]

    @property
    def alias(self) -> str:
        """Return the name of its open connection. Without that connection, the name leads nowhere."""
        return hashlib.sha256(repr((self.destination, self.settings)).encode()).hexdigest()[:10] + ".invalid"

    @property
    def anew(self) -> "Host":
        """Return the same host, over a connection of its own."""
        return replace(self, shares=False)

    def hang_up(self) -> None:
        connections.close(self.alias)

    @property
    def shell(self) -> list[str]:
        """Return the command for a root shell that reads its script from standard input."""
        if self.local:
            return ["sudo", "-n", "bash", "-s"] if self.needs_sudo else ["bash", "-s"]
        sudo = 'sudo -n env "SSH_CONNECTION=$SSH_CONNECTION" ' if self.needs_sudo else ""
        control = connections.options(self.alias) if self.shares else ["-oControlPath=none"]
        return ["ssh", "-T", *control, *self.options, self.destination, f"{sudo}bash -s"]

    def run(
        self,
        text: str,
        *arguments: str,
        stdin: bytes | Path = b"",
        into: IO[bytes] | None = None,
        timeout: float | None = 300,
        retry: bool = True,
    ) -> bytes:
        """Run a bash script and return its output. Only a connection that never started it is retried."""
        ssh = self.node.settings.ssh
        deadline = time.monotonic() + (ssh.retry_timeout if retry else 0)
        limit = timeout and timeout + ssh.connection_timeout
        shown = text.partition("\n")[0][2:] if text.startswith("# ") else text.strip().removesuffix('"$@"')
        _log.debug("on %s: %s", self.name, f"{shown} {shlex.join(arguments)}".strip())
        while True:
            if self.guard:
                self.guard()
            source = _input(text, arguments, stdin)
            try:
                result = process.stream(self.shell, source, into=into, timeout=limit, after=MARKER)
            except process.TimedOut:
                message = f"no answer in {limit:g} s from {self.name}"
                raise NoAnswer(message, how_to_reach(self.name)) from None
            _, connected, errors = result.stderr.rpartition(MARKER)
            lines = errors.decode(errors="replace").strip().splitlines() or [f"status {result.returncode}"]
            if connected and result.returncode:
                raise ScriptFailed(self.name, result.returncode, lines)
            if connected:
                return result.stdout
            remedy = next((remedy for sign, remedy in _LASTING.items() if sign.encode() in errors), "")
            if remedy or time.monotonic() + ssh.retry_interval >= deadline:
                words = (word for word in self.shell[:-1] if not word.startswith("-oControl"))
                attempt = f"{remedy} To try it yourself: {shlex.join(words)}".lstrip()
                error = Unreachable(f"cannot reach {self.name}: {lines[-1]}", attempt)
                error.was_dropped = bool(re.search("Connection (closed|reset)|kex_exchange", lines[-1]))
                raise error
            time.sleep(ssh.retry_interval)

    def call(self, *command: str, **options: Any) -> bytes:
        """Run one command, with the options of `run`."""
        return self.run('"$@"', *command, **options)

    def ask(self, kind: type[T], *command: str, **options: Any) -> T:
        return parse_json(kind, self.call(*command, **options))

    def memberships(self) -> list[str]:
        """Return the paths which show that this machine is, or was, part of a cluster."""
        return self.run(script("traces"), self.node.key_dir).decode(errors="replace").splitlines()


def parse_json(kind: type[T], text: str | bytes) -> T:
    value: T = _adapter(kind).validate_json(text)
    return value


def parse_report(output: bytes) -> defaultdict[str, str]:
    """Parse what a script has printed with report.sh. A name that it left out gives no text."""
    lines = (line.split() for line in output.decode(errors="replace").splitlines())
    pairs = (words for words in lines if len(words) == 2)
    return defaultdict(str, {k: base64.b64decode(v).decode(errors="replace").strip() for k, v in pairs})


def program(text: str, arguments: tuple[str, ...], *, marked: bool = False) -> bytes:
    """Return the input on which bash runs this script.

    bash parses the whole group before it runs any, which leaves the rest of its input to the script.
    Nothing thus passes through a command line, where a login shell would read it and sudo would log it.
    The marker goes before its errors and, if `marked`, before its output.
    """
    start = "set -euo pipefail; export LC_ALL=C PATH=$PATH:/run/current-system/sw/bin"
    mark = f"echo {MARKER.decode().strip()}"
    greeting = f"{mark} >&2; {mark}" if marked else f"{mark} >&2"
    return f"{{\n{start}\n{greeting}\nset -- {shlex.join(arguments)}\n{text}\nexit\n}}\n".encode()


def pinned(host_key: str) -> dict[str, str]:
    """Return the settings with which ssh accepts this host key and no other."""
    alias = f"kubegen-{hashlib.sha256(host_key.encode()).hexdigest()[:16]}"
    file = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kubegen/known_hosts" / alias
    if files.read(file) != (line := f"{alias} {host_key}\n".encode()):
        files.write_secret(file, line)
    return {
        "HostKeyAlias": alias,
        "UserKnownHostsFile": _path(file),
        "GlobalKnownHostsFile": "/dev/null",
        "UpdateHostKeys": "no",
        "CheckHostIP": "no",
    }


def _path(path: Path) -> str:
    text = str(path).replace("%", "%%")
    return text if re.fullmatch(r"[\w/.%+-]+", text) else '"{}"'.format(re.sub(r'(["\\])', r"\\\1", text))


def _input(text: str, arguments: tuple[str, ...], stdin: bytes | Path) -> Iterator[bytes]:
    yield program(text, arguments, marked=True)
    if isinstance(stdin, bytes):
        yield stdin
        return
    with stdin.open("rb") as file:
        while chunk := file.read(1 << 20):
            yield chunk
