"""Hosts that are reached with real ssh, and answer as late as a real node does. One sshd serves them all."""

import json
import re
import shlex
import socketserver
import sys
import threading
import time
from collections.abc import Callable
from ipaddress import ip_network

from kubegen.pki.store import archive
from kubegen_node.probe import Report
from tests.lab import network
from tests.lab.site import Site, host_key
from tests.toolbox import nix
from tests.unit.operate import fleet
from tests.unit.operate.fleet import MARKER

# It gets the host's address, the script, its arguments and its input.
Answer = Callable[[str, str, list[str], bytes], bytes]

# What a probe takes on the lab's idle nodes, and what a call of kubectl does.
PLANE_SECONDS, WORKER_SECONDS, OTHER_SECONDS = 0.57, 0.28, 0.12
CROWD = ip_network("172.16.0.0/20")

_AS_DEPLOYED = """
import json, pathlib, sys
from kubegen.nix import flags, hosts
from kubegen.project import Project
project = Project.open(pathlib.Path.cwd())
keys, remembering = project.keys(), hosts.Remembering(project)
nodes = [node for node in keys.cluster.nodes if node.pool == "crowd"]
words = flags.Flags.parse(sys.argv[1:]).evaluate
found = hosts.evaluate(project.flake, nodes, words, remembering=remembering)
files = lambda node: {path: content.decode() for path, content in keys.node_files(node).items()}
print(json.dumps({str(n.address): [found[n.name].system.path, found[n.name].facts, files(n)] for n in nodes}))
"""


def serve(site: Site, name: str, port: int, answer: Answer) -> None:
    """Start an sshd on this node, which hands each script to this process."""

    class Host(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            address = self.rfile.readline().split()[2].decode()
            program, _, rest = self.rfile.read().rpartition(b"\nexit\n}\n")
            words = shlex.split(re.search(r"(?m)^set -- (.*)$", text := program.decode())[1])
            self.wfile.write(MARKER + answer(address, text, words, rest))

    class Server(socketserver.ThreadingTCPServer):
        request_queue_size = 200

    with site.outside():
        server = Server((network.OUTSIDE[4], 0), Host)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    relay = f"/usr/bin/socat -t 60 - TCP:{network.OUTSIDE[4]}:{server.server_address[1]}"
    relay = f"{{ echo $SSH_CONNECTION; /usr/bin/cat; }} | {relay}"
    settings = {
        "ForceCommand": f"echo {MARKER.decode().strip()} >&2; {relay}",
        "AuthorizedKeysFile": "/etc/ssh/authorized_keys.d/%u",
        "HostKey": "/etc/ssh/ssh_host_ed25519_key",
        "MaxStartups": "200",
        "PidFile": "none",
        "Port": port,
    }
    flags = shlex.join(f"-o{keyword}={value}" for keyword, value in settings.items())
    site[name].succeed(f"/usr/sbin/sshd -f /dev/null {flags}")


def route(site: Site, name: str, addresses: object) -> None:
    site[name].succeed(f"/usr/bin/ip route add local {addresses} dev lo")
    network.ip(site.namespace, f"route add {addresses} via {site[name].addresses[0]}")


class Crowd:
    """Simulated workers of a real cluster. Each has a Node, and claims the system that Nix has evaluated."""

    def __init__(self, site: Site, machine: str):
        """The machine has been booted, and leaves the inventory to serve the crowd."""
        self.site, self.probes = site, dict[str, bytes]()
        del site.inventory["nodes"][machine]
        route(site, machine, CROWD)
        serve(site, machine, 2222, self._answer)
        ssh = {"port": 2222, "hostKey": host_key(site[machine])}
        self.pool = {"firstAddress": str(CROWD[1]), "ssh": ssh, "kubelet": {"waitForReady": False}}

    def grow(self, workers: int) -> None:
        site = self.site
        site.inventory["pools"] = {"crowd": self.pool | {"count": workers}}
        site.render()
        command = (sys.executable, "-c", _AS_DEPLOYED, *nix.overrides("nixpkgs"))
        found = json.loads(site.run(*command, cwd=site.home, env=site.environment, timeout=7200).stdout)
        self.probes = {address: _probe(*each) for address, each in found.items()}
        names = (facts["NODE"] for _, facts, _ in found.values())
        site.apply(*({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}} for name in names))

    def _answer(self, address: str, text: str, _words: list[str], _input: bytes) -> bytes:
        time.sleep(WORKER_SECONDS if "report identity" in text else OTHER_SECONDS)
        return self.probes[address] if "report identity" in text else b""


def _probe(system: str, facts: dict[str, str], keys: dict[str, str]) -> bytes:
    return fleet.report(
        {
            "identity": f"{facts['NODE']}\n0",
            "facts": "\n".join(f"{name}={shlex.quote(value)}" for name, value in facts.items()),
            "system": system,
            "next-boot": system,
            "architecture": "x86_64",
            "kubernetes-ca": keys["kube/ca.pem"],
            "epoch": keys["epoch"],
            "keys": archive.sums({path: text.encode() for path, text in keys.items()}).decode(),
            "node": fleet.dumps(Report()).decode(),
        }
    )
