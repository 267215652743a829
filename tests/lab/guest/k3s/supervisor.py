"""Port 6443: k3s' own paths, and behind them the API."""

import base64
import json
import select
import socket
import socketserver
import ssl
from contextlib import suppress
from threading import Thread

import keys
import snapshots
from common import TLS


class Listener(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64


def listen(server):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(TLS / "serving-kube-apiserver.crt", TLS / "serving-kube-apiserver.key")
    tls.load_verify_locations(TLS / "client-ca.crt")
    tls.verify_mode = ssl.CERT_OPTIONAL

    def handle(plain, peer, _):
        with suppress(OSError), tls.wrap_socket(plain, server_side=True) as client:
            if not (start := client.recv(1 << 16)):
                return
            if client.getpeercert():  # all who have one in the lab may do anything
                _pass_on(server, client, start)
                return
            status, answer = _answer(server, *_read(client, start), peer[0])
            answer = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
            client.sendall(f"HTTP/1.0 {status} -\r\nContent-Length: {len(answer)}\r\n\r\n".encode() + answer)

    Thread(target=Listener(("::", 6443), handle).serve_forever, daemon=True).start()


def _read(client, start):
    head, _, body = start.partition(b"\r\n\r\n")
    first, *lines = head.decode().split("\r\n")
    headers = dict(line.split(": ", 1) for line in lines)
    if len(body) < int(headers.get("Content-Length", 0)):
        body += client.recv(1 << 16)
    user, _, password = base64.b64decode(headers.get("Authorization", "")[6:]).decode().partition(":")
    return (
        first.split()[1],
        json.loads(body or "{}"),
        user if keys.passwords().get(user) == password else None,
    )


def _answer(server, path, body, user, peer):
    if path == "/db/info" and peer in ("::1", "::ffff:127.0.0.1"):
        user = "server"
    match path, user:
        case "/ping", _:
            return 200, b"pong"
        case "/cacerts", _:
            return 200, (TLS / "server-ca.crt").read_bytes()
        case "/db/info", "server":
            members = server.member.members()
            return 200 if members else 500, {"members": members}
        case "/db/snapshot", "server":
            return 200, snapshots.save(server, body)
        case "/v1-k3s/server-bootstrap", "server":
            return 200, server.member.stored_keys() if server.member.members() else keys.on_disk()
        case "/v1-k3s/readyz", "node":
            return 200 if server.has_been_ready else 503, b""
        case "/v1-k3s/apiservers", "node":
            members = server.member.members() or ()
            return 200, [each["peerURLs"][0].replace(":2380", ":6443") for each in members]
        case "/v1-k3s/client-kubelet.crt", "node":
            status = server.verify_node(body["name"], body["password"])
            return status, keys.for_kubelet(body["name"]) if status == 200 else b""
    return 401, b""


def _pass_on(server, client, start):
    address = server.settings.loopback
    with server.admin.wrap_socket(socket.create_connection((address, 6444)), server_hostname=address) as api:
        api.sendall(start)
        other = {client: api, api: client}
        while True:
            for end in select.select(other, [], [])[0]:
                end.setblocking(False)
                try:
                    data = end.recv(1 << 16)
                except ssl.SSLWantReadError:
                    continue
                finally:
                    end.setblocking(True)
                if not data:
                    return
                other[end].sendall(data)
