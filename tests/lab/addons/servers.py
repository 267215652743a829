"""What a cluster talks to outside itself: an OIDC issuer, an image registry and a chart repository."""

import base64
import gzip
import json
import ssl
import time
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding

from kubegen.pki import certificates
from kubegen.pki.catalogue import Leaf
from tests.lab import network, programs
from tests.lab.registry import Image, layer, registry, serving

HOST = str(network.OUTSIDE[4])
ISSUER_PORT, MIRROR_PORT, REGISTRY_PORT, CHARTS_PORT = 8443, 5001, 5002, 8080
ISSUER = f"https://{HOST}:{ISSUER_PORT}"
CREDENTIALS = "puller:a $ecret"

_DAY = timedelta(days=1)
CA = certificates.issue_ca("outside", certificates.new_key("ecdsa-p256"), datetime.now(UTC), _DAY)
_SIGNING_KEY = certificates.new_key("rsa-2048")


def tls(folder, *names):
    leaf = Leaf(
        "server", "outside", "outside", usages=("server",), names=frozenset([ip_address(HOST), *names])
    )
    pair = certificates.issue(leaf, CA, "ecdsa-p256", datetime.now(UTC), _DAY)
    (folder / "outside.pem").write_bytes(b"".join(pair.files("server").values()))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "outside.pem")
    return context


def _url_safe(content):
    return base64.urlsafe_b64encode(content).rstrip(b"=").decode()


def _json(value):
    return "application/json", json.dumps(value).encode()


def issuer():
    modulus = _SIGNING_KEY.public_key().public_numbers().n.to_bytes(256)
    key = {"kty": "RSA", "alg": "RS256", "use": "sig", "kid": "lab", "e": "AQAB", "n": _url_safe(modulus)}
    discovery = {"issuer": ISSUER, "jwks_uri": f"{ISSUER}/keys"}
    return serving({"/.well-known/openid-configuration": _json(discovery), "/keys": _json({"keys": [key]})})


def token(subject, groups, audience="kubernetes"):
    claims = {
        "iss": ISSUER,
        "aud": audience,
        "sub": subject,
        "groups": groups,
        "exp": int(time.time()) + 3600,
    }
    signed = ".".join(
        _url_safe(json.dumps(part).encode()) for part in ({"alg": "RS256", "kid": "lab"}, claims)
    )
    return f"{signed}.{_url_safe(_SIGNING_KEY.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"


def registry_of(name):
    """Has one image, `<name>:1`, which prints its name. It takes CREDENTIALS and nothing else."""
    image = Image(
        [layer({"busybox": programs.on_host("/usr/bin/busybox")})], {"Cmd": ["/busybox", "echo", name]}
    )
    return registry({f"{name}:1": image}, CREDENTIALS)


def chart_files(name, version="1.0.0"):
    """A chart of one ConfigMap, which holds the values and the chart's version."""
    return {
        f"{name}/Chart.yaml": f"apiVersion: v2\nname: {name}\nversion: {version}\n",
        f"{name}/templates/values.yaml": (
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\ndata:\n"
            "  values: {{ toJson .Values | quote }}\n  version: {{ .Chart.Version | quote }}\n"
        ),
    }


def archive(files):
    return gzip.compress(layer(files, 0o644))


def repository(name, versions, credentials=None):
    files, entries = {}, []
    for version in versions:
        files[f"/{name}-{version}.tgz"] = "application/gzip", archive(chart_files(name, version))
        entries.append(
            {"apiVersion": "v2", "name": name, "version": version, "urls": [f"{name}-{version}.tgz"]}
        )
    index = _json({"apiVersion": "v1", "entries": {name: entries}})
    return serving(files | {"/index.yaml": index}, credentials)
