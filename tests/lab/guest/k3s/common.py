"""k3s' settings, folders and tokens, and the ways to other programs."""

import base64
import hashlib
import http.client
import json
import os
import ssl
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

STATE = Path("/var/lib/rancher/k3s/server")
TLS, CRED, DB = STATE / "tls", STATE / "cred", STATE / "db"
CONFIG = Path("/etc/rancher/k3s/config.yaml")
PROGRAMS = Path(os.environ["K3S_STAND_IN"])
_VARIABLES = {"K3S_URL": "server", "K3S_CLUSTER_INIT": "cluster-init", "K3S_TOKEN": "token"}
# A server skips what it does not know. An agent stops at it.
_OF_AGENTS = (
    "config server token-file node-name node-ip node-taint flannel-iface resolv-conf private-registry "
    "kubelet-arg kube-proxy-arg snapshotter"
)


def log(text):
    print(text, file=sys.stderr, flush=True)


def fatal(text):
    log(f"level=fatal {text}")
    os._exit(1)


class Settings(dict):
    """Flags win over the files, and those over the environment."""

    def __init__(self, command, words):
        super().__init__({key: value for name, key in _VARIABLES.items() if (value := os.environ.get(name))})
        self |= json.loads(CONFIG.read_text())
        for file in sorted(Path(f"{CONFIG}.d").glob("*.yaml")):
            key, _, value = file.read_text().partition(": ")
            self[key] = json.loads(value)
        while words:
            name, equals, value = words.pop(0).removeprefix("--").partition("=")
            if not equals:
                value = words.pop(0) if words and not words[0].startswith("--") else "true"
            self[name] = {"true": True, "false": False}.get(value, value)
        if command == "agent" and (unknown := self.keys() - _OF_AGENTS.split()):
            fatal(f"flag provided but not defined: {min(unknown)}")

    @property
    def address(self):
        return self["node-ip"].split(",")[0]

    @property
    def loopback(self):
        return "::1" if ":" in self.address else "127.0.0.1"

    def token(self, name="token"):
        file = self.get(f"{name}-file")
        return Path(file).read_text().strip() if file else self.get(name, "")


def url(address, port):
    return f"https://[{address}]:{port}" if ":" in address else f"https://{address}:{port}"


def password_in(token):
    return token.rpartition(":")[2]


def request(server, path, body=None, *, method=None, headers=(), tls=None, timeout=5):
    """The status and the answer. The status is 0 if there is none."""
    where = urlsplit(server)
    connection = http.client.HTTPSConnection(where.hostname, where.port, context=tls, timeout=timeout)
    kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
    try:
        sent = None if body is None else json.dumps(body).encode()
        connection.request(
            method or ("POST" if sent else "GET"), path, sent, {"Content-Type": kind, **dict(headers)}
        )
        answer = connection.getresponse()
        return answer.status, answer.read()
    except (OSError, http.client.HTTPException) as error:
        return 0, str(error).encode()
    finally:
        connection.close()


def trusting(ca, certificate=None, key=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=ca)
    if certificate:
        context.load_cert_chain(certificate, key)
    return context


class Client:
    """Of a server whose CA is the one that the token names."""

    def __init__(self, server, token, user):
        unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
        status, ca = request(server, "/cacerts", tls=unchecked)
        if status != 200:
            raise ConnectionError(f"failed to get CA certs from {server}")
        if not token.startswith(f"K10{hashlib.sha256(ca).hexdigest()}::"):
            raise ConnectionError("token CA hash does not match the Cluster CA certificate hash")
        self.server, self.ca = server, ca.decode()
        self.login = {
            "Authorization": f"Basic {base64.b64encode(f'{user}:{password_in(token)}'.encode()).decode()}"
        }

    def ask(self, path, body=None, timeout=15):
        return request(self.server, path, body, headers=self.login, tls=trusting(self.ca), timeout=timeout)


def start(program, *flags):
    """It ends with this process, as a part of k3s would."""
    return subprocess.Popen(["/usr/bin/setpriv", "--pdeathsig=KILL", PROGRAMS / program, *flags])
