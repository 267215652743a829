"""What a server makes when it lacks it, and the copy of that in the datastore."""

import base64
import json
import os
import secrets
import subprocess
import tempfile
from pathlib import Path

from common import CRED, STATE, TLS, fatal, password_in

CAS = ("server-ca", "client-ca", "request-header-ca", "etcd/server-ca", "etcd/peer-ca")
SHARED = [
    *(f"tls/{ca}.{kind}" for ca in CAS for kind in ("crt", "key")),
    *("tls/service.key", "cred/passwd", "cred/encryption-config.json"),
]
_NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")


def openssl(*words):
    subprocess.run(["/usr/bin/openssl", *words], check=True, capture_output=True)


def issue(stem, ca, subject, names=()):
    alternatives = ",".join(f"IP:{name}" for name in ("127.0.0.1", "::1", *names))
    openssl(
        *("req", "-x509", *_NEW_KEY, "-subj", subject, "-CA", TLS / f"{ca}.crt", "-CAkey", TLS / f"{ca}.key"),
        *(
            "-addext",
            "basicConstraints=CA:FALSE",
            "-addext",
            f"subjectAltName={alternatives}",
            "-days",
            "365",
        ),
        *("-out", f"{stem}.crt", "-keyout", f"{stem}.key"),
    )


def for_kubelet(name):
    with tempfile.TemporaryDirectory() as folder:
        issue(f"{folder}/it", "client-ca", f"/O=system:nodes/CN=system:node:{name}")
        return b"".join(file.read_bytes() for file in sorted(Path(folder).iterdir()))


def passwords():
    file = CRED / "passwd"
    return json.loads(file.read_text()) if file.exists() else {}


def complete(settings):
    (TLS / "etcd").mkdir(parents=True, exist_ok=True)
    for ca in CAS:
        if not (TLS / f"{ca}.crt").exists():
            files = ("-out", TLS / f"{ca}.crt", "-keyout", TLS / f"{ca}.key")
            openssl("req", "-x509", *_NEW_KEY, "-subj", "/CN=k3s-made", *files)
    if not (TLS / "service.key").exists():
        openssl("genrsa", "-out", TLS / "service.key")
    own = [settings.address]
    issue(TLS / "serving-kube-apiserver", "server-ca", "/CN=kube-apiserver", own)
    issue(TLS / "client-admin", "client-ca", "/O=system:masters/CN=system:admin")
    issue(TLS / "etcd/server-client", "etcd/server-ca", "/CN=etcd-server", own)
    issue(TLS / "etcd/peer-server-client", "etcd/peer-ca", "/CN=etcd-peer", own)
    issue(TLS / "etcd/client", "etcd/server-ca", "/CN=etcd-client")

    # Without an agent token, the agents' password becomes the servers'.
    server = password_in(settings.token()) or passwords().get("server") or secrets.token_hex()
    wanted = {"server": server, "node": password_in(settings.token("agent-token")) or server}
    if wanted != passwords():
        (CRED / "passwd").write_text(json.dumps(wanted))
    if not (file := CRED / "encryption-config.json").exists():
        key = {"name": "aescbckey", "secret": base64.b64encode(secrets.token_bytes()).decode()}
        resources = [{"resources": ["secrets"], "providers": [{"aescbc": {"keys": [key]}}]}]
        kind = {"kind": "EncryptionConfiguration", "apiVersion": "apiserver.config.k8s.io/v1"}
        file.write_text(json.dumps(kind | {"resources": resources}))


def on_disk():
    return {name: [(STATE / name).read_text(), (STATE / name).stat().st_mtime] for name in SHARED}


def reconcile(stored, *, resetting=False):
    """The datastore's files win, unless those on the disk are newer."""
    changed = {name: each for name, each in stored.items() if _text(STATE / name) != each[0]}
    newer = [name for name, (_, at) in changed.items() if _text(STATE / name) and _time(name) - at >= 3]
    if newer and any(CRED.iterdir()) and not resetting:
        fatal(f"{', '.join(newer)} newer than datastore and could cause a cluster outage")
    for name, (text, at) in changed.items():
        (STATE / name).parent.mkdir(parents=True, exist_ok=True)
        (STATE / name).write_text(text)
        os.utime(STATE / name, (at, at))


def _text(file):
    return file.read_text() if file.exists() else None


def _time(name):
    return (STATE / name).stat().st_mtime
