"""An HTTP proxy, which alone knows the way to some names."""

import selectors
import socket
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit


def proxy(ports: dict[str, int]) -> type[BaseHTTPRequestHandler]:
    """Leads each name to that port of its own loopback address, and notes in `seen` every name asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            if server := self.connect(self.path.rpartition(":")[0]):
                self.send_response(200)
                self.end_headers()
                self.relay(server)

        def do_GET(self):
            url = urlsplit(self.path)
            if server := self.connect(url.hostname):
                server.sendall(f"GET {url.path} HTTP/1.0\r\n\r\n".encode())
                self.relay(server)

        def connect(self, name):
            Handler.seen.add(name)
            return (
                socket.create_connection(("127.0.0.1", ports[name]))
                if name in ports
                else self.send_error(502)
            )

        def relay(self, server):
            with server, selectors.DefaultSelector() as ends:
                ends.register(server, selectors.EVENT_READ, self.connection)
                ends.register(self.connection, selectors.EVENT_READ, server)
                while ready := ends.select(30):
                    if not (data := ready[0][0].fileobj.recv(65536)):
                        return
                    ready[0][0].data.sendall(data)

        def log_message(self, *_):
            pass

    Handler.seen = set()
    return Handler
