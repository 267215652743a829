"""Runs in a pod: an admission webhook that refuses all it is shown, and an API that says who is asking."""

import json
import os
import socket
import ssl
import tempfile
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer


class Extension(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        subject = (self.connection.getpeercert() or {}).get("subject", ())
        proxy = dict(field for name in subject for field in name).get("commonName")
        self.reply({"user": self.headers["X-Remote-User"], "proxy": proxy})

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        verdict = {
            "uid": review.pop("request")["uid"],
            "allowed": False,
            "status": {"message": "the pod says no"},
        }
        self.reply(review | {"response": verdict})

    def reply(self, body: dict) -> None:
        data = json.dumps(body).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


class Server(ThreadingTCPServer):
    address_family = socket.AF_INET6


tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.verify_mode = ssl.CERT_OPTIONAL
tls.load_verify_locations(cadata=os.environ["FRONT_PROXY_CA"])
with tempfile.NamedTemporaryFile(buffering=0) as pair:
    pair.write(os.environ["KEY_AND_CERTIFICATE"].encode())
    tls.load_cert_chain(pair.name)

server = Server(("::", 8443), Extension)
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
