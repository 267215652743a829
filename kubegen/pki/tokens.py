"""With a bootstrap token, a kubelet asks the cluster for its own certificates."""

import base64
import json
import secrets
import string
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from kubegen.cluster import Cluster
from kubegen.pki.catalogue import UPSTREAM

FILE = "tokens.json"
NODE_FILE = UPSTREAM.path("bootstrap-token")
CONTROL_PLANE_FILE = UPSTREAM.path("bootstrap-tokens")


class Token(NamedTuple):
    id: str
    secret: str
    expires: datetime

    def __str__(self) -> str:
        return f"{self.id}.{self.secret}"


def load(content: bytes | None) -> dict[str, Token]:
    """Parse the tokens. They can be made again at any time, so a damaged file counts as an empty one."""
    try:
        entries = json.loads(content or b"{}").items()
        return {
            node: Token(entry["id"], entry["secret"], datetime.fromisoformat(entry["expires"]))
            for node, entry in entries
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}


def dump(tokens: Mapping[str, Token]) -> bytes:
    entries = {node: token._asdict() for node, token in tokens.items()}
    return (json.dumps(entries, indent=2, default=datetime.isoformat) + "\n").encode()


def refreshed(tokens: Mapping[str, Token], cluster: Cluster, now: datetime) -> dict[str, Token]:
    """Return a token for each kubelet that needs one. Replace any in the last third of its life."""
    if cluster.spec.keys.kubelets != "bootstrap":
        return {}
    lifetime, result = timedelta(hours=cluster.spec.keys.token_hours), {}
    for name in (node.name for node in cluster.nodes if node.runs_kubelet):
        token = tokens.get(name)
        if not (token and lifetime / 3 < token.expires - now <= lifetime):
            token = Token(_random(6), _random(16), now.replace(microsecond=0) + lifetime)
        result[name] = token
    return result


def manifest(tokens: Mapping[str, Token]) -> bytes:
    """Return the Secrets that make the tokens valid. Each one's group names the only node that may use it."""
    items = []
    for node, token in tokens.items():
        fields = {
            "token-id": token.id,
            "token-secret": token.secret,
            "expiration": f"{token.expires:%Y-%m-%dT%H:%M:%SZ}",
            "usage-bootstrap-authentication": "true",
            "auth-extra-groups": f"system:bootstrappers:kubegen:{node}",
        }
        secret = {"apiVersion": "v1", "kind": "Secret", "type": "bootstrap.kubernetes.io/token"}
        metadata = {"name": f"bootstrap-token-{token.id}", "namespace": "kube-system"}
        data = {key: base64.b64encode(value.encode()).decode() for key, value in fields.items()}
        items.append(secret | {"metadata": metadata, "data": data})
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items}).encode()


def _random(length: int) -> str:
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))
