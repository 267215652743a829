"""`Cluster` to the files under tofu/."""

from collections.abc import Iterator

from kubegen import providers
from kubegen.cluster import Cluster, machines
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
    """The endpoint leads to the VIP, else to the public control planes, else to all of them."""
    planes = [node for node in cluster.control_planes if machines.is_public(node)] or cluster.control_planes
    provider = providers.of(cluster.spec)
    own = [(node, each.ip) for node in planes for each in node.interfaces]
    for node, address in [(None, each) for each in cluster.spec.api_server.vip] or own:
        kind = "A" if address.version == 4 else "AAAA"
        public = provider.public_address(cluster, node) if address.version == 4 else None
        yield DnsRecord(f"{label(node) if node else 'vip'}_{kind}", kind, public or address)
