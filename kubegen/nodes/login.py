"""Gives the user's terminal to a node."""

import os
import sys
from typing import NoReturn

from kubegen.cluster import Cluster
from kubegen.ssh.host import Host
from kubegen.support import process


def host(cluster: Cluster, name: str) -> Host:
    return Host.of(cluster, cluster.machine(name))


def hand_over(host: Host, command: str) -> NoReturn:
    """The login shell there reads `command`, as with ssh itself. Without one, the user gets that shell."""
    if host.local:
        process.become([os.environ.get("SHELL", "sh"), *(["-c", command] if command else [])])
    terminal = "-t" if sys.stdin.isatty() and sys.stdout.isatty() else "-T"
    process.become(["ssh", terminal, *host.options, "--", host.destination, *filter(None, [command])])
