"""Stands in for k3s. It founds, joins, restores and refuses as the source of k3s 1.34.9 does.

etcd, the API server and the controller manager are real. agent.py keeps a Node, and runs no pod.
"""

import signal
import sys

import agent
import server
import snapshots
from common import Settings, fatal

signal.signal(signal.SIGTERM, lambda *_: sys.exit())
match sys.argv[1:]:
    case ["server", *flags]:
        server.Server(Settings("server", flags)).run()
    case ["agent", *flags]:
        agent.run(Settings("agent", flags))
    case ["etcd-snapshot", "save", *flags]:
        snapshots.ask(Settings("etcd-snapshot", flags))
    case _:
        fatal("the stand-in has no such command")
