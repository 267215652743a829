"""`k3s agent`, and the same part of a server: it proves its name, and then keeps its Node Ready."""

import json
import secrets
import socket
import socketserver
import time
from pathlib import Path
from threading import Thread

from common import STATE, Client, fatal, log, request, trusting

_PASSWORD = Path("/etc/rancher/node/password")
_CERTIFICATE = STATE.with_name("agent") / "client-kubelet.crt"


def password():
    _CERTIFICATE.parent.mkdir(parents=True, exist_ok=True)
    if not _PASSWORD.exists():
        _PASSWORD.parent.mkdir(parents=True, exist_ok=True)
        _PASSWORD.write_text(secrets.token_hex())
    return _PASSWORD.read_text()


def run(settings):
    if "server" not in settings:
        fatal("--server is required")
    keep_node(settings, settings["server"], settings.token(), {})


def keep_node(settings, server, token, metadata):
    name, client = settings["node-name"], _admitted(settings["node-name"], server, token)
    tls, servers = trusting(client.ca, _CERTIFICATE), [server]
    _serve_health(settings.loopback)

    def api(path, body, method=None):
        return any(0 < request(each, path, body, method=method, tls=tls)[0] < 500 for each in servers)

    # As a kubelet does, it registers only when it starts.
    own = {"name": name, "finalizers": ["wrangler.cattle.io/node"]}
    while not (
        api("/api/v1/nodes", {"metadata": own})
        and api(f"/api/v1/nodes/{name}", {"metadata": metadata}, "PATCH")
    ):
        time.sleep(1)
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    while True:
        ready = {
            "type": "Ready",
            "status": "True",
            "lastHeartbeatTime": time.strftime("%FT%TZ", time.gmtime()),
        }
        status = {"conditions": [ready], "addresses": [{"type": "InternalIP", "address": settings.address}]}
        api(f"/api/v1/nodes/{name}/status", {"status": status | {"nodeInfo": {"bootID": boot}}}, "PATCH")
        if len(servers) == 1 and not metadata and (answer := client.ask("/v1-k3s/apiservers"))[0] == 200:
            servers += json.loads(answer[1])
        time.sleep(3)


def _admitted(name, server, token):
    while True:
        try:
            client = Client(server, token, "node")
            status, answer = client.ask("/v1-k3s/client-kubelet.crt", {"name": name, "password": password()})
        except ConnectionError as error:
            status = error
        if status == 200:
            for file in (_CERTIFICATE.with_suffix(".key"), _CERTIFICATE):  # the answer holds both
                file.write_bytes(answer)
            return client
        log(
            "Node password rejected"
            if status == 403
            else f"Waiting to retrieve agent configuration: {status}"
        )
        time.sleep(2)


def _serve_health(loopback):
    class Listener(socketserver.TCPServer):
        address_family = socket.AF_INET6 if ":" in loopback else socket.AF_INET
        allow_reuse_address = True

    def handle(client, *_):
        client.recv(1 << 16)
        client.sendall(b"HTTP/1.0 200 OK\r\n\r\nok")

    Thread(target=Listener((loopback, 10248), handle).serve_forever, daemon=True).start()
