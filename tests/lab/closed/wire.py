"""What crosses the links between the nodes, as the router between them sees it."""

import contextlib
import socket
import threading

from tests.lab.network import host_port

PAYLOAD = "words-that-only-pods-may-read"
_EVERY_PROTOCOL = socket.htons(3)


@contextlib.contextmanager
def captured(lab):
    """Yields a list that gets every frame on every link."""
    frames, done = [], threading.Event()
    with lab.outside():
        tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, _EVERY_PROTOCOL)
    tap.settimeout(0.2)

    def listen():
        while not done.is_set():
            with contextlib.suppress(TimeoutError):
                frames.append(tap.recv(65536))
        tap.setblocking(False)
        with contextlib.suppress(BlockingIOError):  # The last ones may still be queued.
            while True:
                frames.append(tap.recv(65536))

    (thread := threading.Thread(target=listen)).start()
    try:
        yield frames
    finally:
        done.set()
        thread.join()
        tap.close()


def talk(pods):
    """Each pod fetches the payload from every other, by each of its addresses. So does each node."""
    for pod in pods:
        pod.run(f"echo {PAYLOAD} >/www/payload")
    for pod in pods:
        for address in (address for other in pods if other is not pod for address in other.addresses):
            url = f"http://{host_port(address, 8080)}/payload"
            assert pod.run(f"timeout 20 wget -qO- {url}") == PAYLOAD
            assert pod.node.succeed(f"curl --silent --max-time 20 {url}").strip() == PAYLOAD


def is_plain(frames):
    return any(PAYLOAD.encode() in frame for frame in frames)


def wireguard_packets(frames, port):
    """Those with data: UDP between these ports, and then the message type 4."""
    ports = port.to_bytes(2) * 2
    return [
        f for f in frames for at in (34, 54) if f[at : at + 4] == ports and f[at + 8 : at + 12] == b"\4\0\0\0"
    ]
