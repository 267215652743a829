"""Give the user's terminal to a node."""

import os
import shlex
import sys
from typing import NoReturn

from kubegen.cluster import Cluster
from kubegen.ssh.host import Host
from kubegen.support import process


def log_in(cluster: Cluster, name: str, command: str) -> NoReturn:
    """Have the node's login shell read `command`, as ssh does. Without one, the user gets that shell."""
    _hand_over(Host.for_node(cluster, cluster.machine(name)), command)


def show_journal(
    cluster: Cluster, node: str, unit: str | None, follow: bool, lines: int | None, since: str | None
) -> NoReturn:
    units = [unit] if unit else ["kube*", "containerd", cluster.distribution.etcd_unit]
    words = ["journalctl", "--no-pager", *(f"--unit={name}" for name in units), *["--follow"] * follow]
    words += [f"--since={since}"] if since else []
    words.append(f"--lines={lines if lines is not None else 'all' if since else 200}")
    host = Host.for_node(cluster, cluster.machine(node))
    _hand_over(host, shlex.join(["sudo", "-n"] * host.needs_sudo + words))


def _hand_over(host: Host, command: str) -> NoReturn:
    if host.local:
        process.become([os.environ.get("SHELL", "sh"), *(["-c", command] if command else [])])
    terminal = "-t" if sys.stdin.isatty() and sys.stdout.isatty() else "-T"
    process.become(["ssh", terminal, *host.options, "--", host.destination, *filter(None, [command])])
