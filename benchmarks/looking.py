"""`status` on stand-in hosts. Each is reached with real ssh, and answers as late as a real node does."""

import re
import shlex
import socketserver
import threading
import time
from functools import partial
from pathlib import Path

import pytest

from benchmarks.measuring import KUBEGEN, Cost, side_by_side
from tests.lab import network
from tests.lab.site import Site, host_key
from tests.site import Site as Folder
from tests.unit.operate.fleet import MARKER, Fleet, inventory

# What a probe takes on the lab's idle nodes, and what a call of kubectl does.
PLANE_SECONDS, WORKER_SECONDS, OTHER_SECONDS = 0.57, 0.28, 0.12
PORT = 2222


def server_for(fleet: Fleet) -> socketserver.ThreadingTCPServer:
    boxes = {box.address: box for box in fleet.boxes.values()}

    class Host(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            box = boxes[self.rfile.readline().split()[2].decode()]
            program, _, rest = self.rfile.read().rpartition(b"\nexit\n}\n")
            words = shlex.split(re.search(r"(?m)^set -- (.*)$", text := program.decode())[1])
            probing = PLANE_SECONDS if box.plane else WORKER_SECONDS
            time.sleep(probing if "report identity" in text else OTHER_SECONDS)
            self.wfile.write(MARKER + (fleet.answer(box, text, words, rest) or b""))

    class Server(socketserver.ThreadingTCPServer):
        request_queue_size = 200

    return Server((network.OUTSIDE[4], 0), Host)


def stand_ins(site: Site, home: Path, nodes: int, port: int) -> Folder:
    """One sshd has all of their addresses, and hands each script to this process."""
    machine = site["machine"]
    top = f"defaults: {{ ssh: {{ port: {port}, hostKey: {host_key(machine)} }} }}"
    folder = Folder(home).write(inventory(3, nodes - 3, top))
    folder.render()
    with pytest.MonkeyPatch.context() as patches:
        fleet = Fleet(folder, patches)
    with site.outside():
        server = server_for(fleet)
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
    machine.succeed(f"/usr/sbin/sshd -f /dev/null {flags}")
    return folder


def status(rounds: int = 7) -> list[Cost]:
    """On 100 nodes, and on 5."""
    with Site("name: bench\nnodes: {machine: {role: control-plane, address: 10.0.0.11}}") as site:
        site.machines("machine")
        site["machine"].succeed("/usr/bin/ip route add local 192.0.2.0/24 dev lo")
        network.ip(site.namespace, "route add 192.0.2.0/24 via 10.0.0.11")

        def look(folder: Folder) -> Cost:
            started = time.perf_counter()
            site.run(*KUBEGEN, "status", cwd=folder.folder, env=site.environment | folder.environment)
            return Cost(time.perf_counter() - started)

        folders = [stand_ins(site, site.folder / str(nodes), nodes, PORT + nodes) for nodes in (100, 5)]
        return side_by_side(rounds, *(partial(look, folder) for folder in folders))
