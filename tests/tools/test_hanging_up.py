"""The command that closes a dead member's connections, on real sockets in a network of their own."""

import shutil
import subprocess
import sys

import pytest

from kubegen.cluster.model import host_port
from kubegen.etcd.members import hang_up_command

ISOLATED = ("unshare", "--net")
PEERS = """
import socket, subprocess, sys
command, own, *peers = sys.argv[1:]
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
for address in (own, *peers):
    subprocess.run(["ip", "address", "add", address, "dev", "lo", *["nodad"] * (":" in own)], check=True)
family, pairs = socket.AF_INET6 if ":" in own else socket.AF_INET, {}
for port in (2379, 2380):
    server = socket.create_server((own, port), family=family)
    for peer in peers:
        client = socket.create_connection((own, port), source_address=(peer, 0))
        pairs[peer, port] = client, server.accept()[0]
subprocess.run(command.split(), stdout=subprocess.DEVNULL)
for (peer, port), (_, accepted) in pairs.items():
    if accepted.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
        print(peer, port)
"""


@pytest.mark.parametrize("prefix", ["192.0.2.", "2001:db8::"])
def test_only_the_dead_peers_connection_is_closed(prefix):
    if not shutil.which("ss") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("it needs iproute2, and the right to make a network namespace")
    own, dead, alive = (f"{prefix}{number}" for number in (1, 2, 22))
    hang_up = " ".join(hang_up_command(f"https://{host_port(dead, 2380)}"))
    command = [*ISOLATED, sys.executable, "-c", PEERS, hang_up, own, dead, alive]
    assert subprocess.check_output(command, text=True) == f"{dead} 2380\n"
