"""Build the files under tofu/."""

from collections.abc import Iterator

from kubegen import providers
from kubegen.cluster import Cluster
from kubegen.providers.base import DnsRecord
from kubegen.providers.tofu import label

FOLDER = "tofu"
_IGNORED = b"""\
.terraform/
.terraform.tfstate.lock.info
*.tfstate
*.tfstate.*
*.tfplan
*.tfvars
*.tfvars.json
crash*.log
"""


def files(cluster: Cluster) -> dict[str, bytes]:
    spec, endpoint = cluster.spec, cluster.spec.api_server.endpoint
    made = {spec.provider_name: providers.of(spec).resources(cluster)}
    if endpoint and (dns := providers.dns_of(spec)):
        made["dns"] = dns.resources(str(endpoint.host), dns_records(cluster))
    result = {f"{FOLDER}/{name}.tf.json": file.dump() for name, file in made.items() if file}
    return result and result | {f"{FOLDER}/.gitignore": _IGNORED}


def dns_records(cluster: Cluster) -> Iterator[DnsRecord]:
    """Point the endpoint at the VIP, else at the public control planes, else at all of them."""
    planes = [node for node in cluster.control_planes if node.settings.is_public] or cluster.control_planes
    provider = providers.of(cluster.spec)
    own = [(node, interface.ip) for node in planes for interface in node.interfaces]
    for node, address in [(None, address) for address in cluster.spec.api_server.vip] or own:
        kind = "A" if address.version == 4 else "AAAA"
        public = provider.public_address(cluster, node) if address.version == 4 else None
        yield DnsRecord(f"{label(node) if node else 'vip'}_{kind}", kind, public or address)
