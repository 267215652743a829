"""A node's WireGuard key follows from its name and a seed that no node gets.

So two branches that each add a node agree on all keys, and a rotation replaces only the seed.
"""

import base64
import hmac
from collections.abc import Mapping, Sequence
from itertools import product

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from kubegen.pki.catalogue import UPSTREAM

KEYS_FILE, PEERS_FILE = UPSTREAM.path("wireguard-keys"), UPSTREAM.path("wireguard-peers")


def own_keys(seeds: Mapping[int, bytes], node: str) -> bytes:
    """Return the node's private keys. `seeds` has one for each interface that is up, the one in use first."""
    return "".join(f"{slot} {_text(_private(seed, node))}\n" for slot, seed in seeds.items()).encode()


def public_keys(seeds: Mapping[int, bytes], nodes: Sequence[str]) -> bytes:
    lines = []
    for slot, node in product(sorted(seeds), nodes):
        public = X25519PrivateKey.from_private_bytes(_private(seeds[slot], node)).public_key()
        lines.append(f"{slot} {node} {_text(public.public_bytes_raw())}\n")
    return "".join(lines).encode()


def _private(seed: bytes, node: str) -> bytes:
    return hmac.digest(seed, node.encode(), "sha256")


def _text(key: bytes) -> str:
    return base64.b64encode(key).decode()
