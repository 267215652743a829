"""DigitalOcean's DNS: the endpoint's A and AAAA records."""

from collections.abc import Iterator

from kubegen.cluster import Cluster, machines
from kubegen.inventory.sections.providers import DigitalOcean
from kubegen.inventory.types.addresses import IP
from kubegen.providers.openstack import resources
from kubegen.providers.tofu import DIGITALOCEAN, File, label


def file(cluster: Cluster, zone: DigitalOcean) -> File:
    endpoint = cluster.spec.api_server.endpoint
    assert endpoint
    tofu = File()
    tofu.use(DIGITALOCEAN)
    for owner, address, floats in _targets(cluster):
        kind = "A" if address.version == 4 else "AAAA"
        tofu.resource(
            "digitalocean_record",
            f"{owner}_{kind}",
            domain=zone.domain,
            name=str(endpoint.host).removesuffix(zone.domain).removesuffix(".") or "@",
            type=kind,
            value=resources.floating_address(owner) if floats and kind == "A" else address,
            ttl=zone.ttl,
        )
    return tofu


def _targets(cluster: Cluster) -> Iterator[tuple[str, IP, bool]]:
    """Each address with its owner's label, and whether the owner has a floating IP."""
    translated = machines.openstack(cluster) is not None
    if vip := cluster.spec.api_server.vip:
        yield from (("vip", each, translated and resources.vip_is_public(cluster)) for each in vip)
        return
    public = [node for node in cluster.control_planes if machines.is_public(node)]
    for node in public or cluster.control_planes:
        yield from ((label(node), each.ip, translated and bool(public)) for each in node.interfaces)
