"""Build a key store from what the nodes hold, so that a rotation can bring in new keys.

It takes the old CAs' certificates and not their keys, which most nodes lack, so those CAs are still trusted
but sign nothing more. The Secrets key and the service-account key are on every control plane.
"""

import json
from collections.abc import Mapping
from datetime import datetime

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from kubegen.cluster import Cluster, Lock, Node
from kubegen.errors import KubegenError
from kubegen.pki.catalogue import SECRETS, SERVICE_ACCOUNT, UPSTREAM
from kubegen.pki.generations import Generations
from kubegen.pki.store import archive
from kubegen.pki.store.authority import Authority, path_of
from kubegen.ssh.host import Host, script
from kubegen.support.waiting import parallel_map
from kubegen_node.keys import epoch

Files = Mapping[str, bytes]

_CA_FILES = {ca: UPSTREAM.path(ca.removeprefix("kubernetes-")) for ca in UPSTREAM.cas}


def collect(cluster: Cluster) -> dict[str, Files]:
    """Fetch each node's files. Its leaves must stay as they are until every node trusts the new CAs."""

    def fetch(node: Node) -> Files:
        return archive.unpack(Host.for_node(cluster, node).run(script("files"), "pack", node.key_dir))

    return dict(zip((node.name for node in cluster.nodes), parallel_map(fetch, cluster.nodes), strict=True))


def authority(cluster: Cluster, lock: Lock, held: Mapping[str, Files], now: datetime) -> Authority:
    """Rebuild the authority, at the first step of a rotation of everything."""
    files: dict[str, bytes] = {}
    also = {}
    for key, versions in _versions([held[node.name] for node in cluster.control_planes]).items():
        files |= {path_of(key, generation): content for generation, content in enumerate(versions, 1)}
        also[key] = tuple(range(2, len(versions) + 1))
    stamps = (epoch.Epoch.parse(node.get(epoch.FILE)) for node in held.values())
    state = Generations(epoch=max((epoch.number for epoch in stamps if epoch), default=1), also=also)
    old = Authority(files, lock.distribution).at(state)
    # The lock is ahead of the nodes if the store was lost while a rotation began.
    if not any(old.has(key, fingerprint) for key, fingerprint in lock.fingerprints.items()):
        message = "the control planes' keys are not those that the lock names"
        raise KubegenError(message, "Check their addresses.")
    return old.begin_rotation(old.keys, cluster.spec.keys, now)


def _versions(planes: list[Files]) -> dict[str, list[bytes]]:
    """Return every version of each key that any control plane has, with the one in use first."""
    by_key: dict[str, list[bytes]] = {key: [] for key in (*_CA_FILES, SERVICE_ACCOUNT, SECRETS)}
    try:
        for files in planes:
            for ca, path in _CA_FILES.items():
                bundle = x509.load_pem_x509_certificates(files[path])
                by_key[ca] += (certificate.public_bytes(Encoding.PEM) for certificate in bundle)
            by_key[SERVICE_ACCOUNT].append(files[UPSTREAM.path("service-account-key")])
            (resource,) = json.loads(files[UPSTREAM.path("encryption")])["resources"]
            keys = resource["providers"][0]["secretbox"]["keys"]
            by_key[SECRETS] += (f"{key['secret']}\n".encode() for key in keys)
    except (KeyError, ValueError) as error:
        message = f"a control plane lacks a key, or has it damaged: {error}"
        remedy = "Copy the file from another control plane, or remove that node."
        raise KubegenError(message, remedy) from None
    return {key: list(dict.fromkeys(versions)) for key, versions in by_key.items()}
