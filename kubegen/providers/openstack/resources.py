"""Make a network of the cluster's own, and on it a port, an instance and a volume for each node."""

import json
import shlex

from kubegen.cluster import Cluster, Node, machines
from kubegen.inventory.types.addresses import IP, Range, by_family
from kubegen.inventory.types.freeform import Json
from kubegen.providers.openstack import security_groups
from kubegen.providers.openstack.keys import Instance, OpenStack, router_address, service_addresses
from kubegen.providers.tofu import ONE_AT_A_TIME, OUTPUT, Expression, File, Pin, label

PIN = Pin("openstack", "terraform-provider-openstack/openstack", "3.4.0")
_VOLUME_GIB = 20
_FLOATING_IP = "openstack_networking_floatingip_v2"
_ROUTER_INTERFACE = "openstack_networking_router_interface_v2"
_PORT = "openstack_networking_port_v2"
_NETWORK = "openstack_networking_network_v2"
_NETWORK_ID = Expression(f"{_NETWORK}.cluster.id")


def file(cluster: Cluster, cloud: OpenStack) -> File:
    tofu = File()
    tofu.use(PIN, cloud=cloud.cloud, region=cloud.region, insecure=False)
    _network(tofu, cluster, cloud)
    groups = security_groups.add(tofu, cluster, cloud)
    volumes = _volumes(tofu, cluster)
    known: Json = {}
    for node in cluster.nodes:
        port = _port(tofu, cluster, node, groups[node.name])
        volume = Expression(f'{volumes.code}["{node.name}"]')
        _instance(tofu, cluster, node, port, volume)
        public = [_floating_ip(tofu, cloud, label(node), port)] if node.settings.is_public else []
        known[node.name] = {"publicAddresses": public, "volumeId": volume["id"]}
    if vip := cluster.spec.api_server.vip:
        # No instance has this port. It keeps the address from others, and gives a floating IP its target.
        name, ips = f"{cluster.name}_vip", [_fixed_ip(address) for address in vip]
        port = tofu.resource(
            _PORT, "vip", name=name, network_id=_NETWORK_ID, fixed_ip=ips, no_security_groups=True
        )
        if vip_is_public(cluster):
            address = _floating_ip(tofu, cloud, "vip", port)
            tofu.output("api_address", "Where the endpoint must point.", address)
    tofu.output(OUTPUT, "What `kubegen sync` reads.", {"cluster": cluster.name, "machines": known})
    return tofu


def vip_is_public(cluster: Cluster) -> bool:
    """Return whether the VIP gets a floating IP. That needs an endpoint: no certificate names the IP."""
    api = cluster.spec.api_server
    wanted = api.endpoint and 4 in by_family(api.vip)
    return bool(wanted) and any(node.settings.is_public for node in cluster.control_planes)


def floating_address(owner: str) -> Expression:
    return Expression(f"{_FLOATING_IP}.{owner}.address")


def _network(tofu: File, cluster: Cluster, cloud: OpenStack) -> None:
    external = tofu.data(_NETWORK, "external", name=cloud.external_network, external=True)
    tofu.resource(_NETWORK, "cluster", name=cluster.name, admin_state_up=True)
    router = tofu.resource(
        "openstack_networking_router_v2", "cluster", name=cluster.name, external_network_id=external["id"]
    )
    for cidr in cloud.subnet:
        start, end = service_addresses(cidr)
        # Only in this IPv6 mode can a port have an address of our choice, and an image still find it.
        mode = "dhcpv6-stateful" if cidr.version == 6 else None
        subnet = tofu.resource(
            "openstack_networking_subnet_v2",
            f"ipv{cidr.version}",
            name=f"{cluster.name}-ipv{cidr.version}",
            network_id=_NETWORK_ID,
            cidr=cidr,
            ip_version=cidr.version,
            gateway_ip=router_address(cidr),
            allocation_pool=[{"start": start, "end": end}],
            dns_nameservers=cloud.dns_servers_of(cidr.version) or None,
            ipv6_address_mode=mode,
            ipv6_ra_mode=mode,
            lifecycle=_same_range(cidr),
        )
        tofu.resource(_ROUTER_INTERFACE, f"ipv{cidr.version}", router_id=router["id"], subnet_id=subnet["id"])


def _same_range(subnet: Range) -> Json:
    """Refuse another range, for which the provider would detach the router and fail to delete the subnet."""
    refusal = {
        "condition": Expression(f'self.cidr == "{subnet}"'),
        "error_message": f"The subnet cannot change to {subnet}: every node would be cut off at once. "
        "Change `provider.openstack.subnet` back. If the cluster has never run, destroy its machines first.",
    }
    return {"ignore_changes": ["cidr"], "postcondition": [refusal]}


def _volumes(tofu: File, cluster: Cluster) -> Expression:
    """Add one block for all volumes. A node's own block would leave with the node, and its protection too."""
    volumes = {}
    for node in cluster.nodes:
        machine = Instance.of(node.settings)
        name, size = f"{cluster.name}-{node.name}-data", machine.volume_size or _VOLUME_GIB
        volumes[node.name] = {"name": name, "size": size, "type": machine.volume_type}
    return tofu.resource(
        "openstack_blockstorage_volume_v3",
        "data",
        for_each=volumes,
        name=Expression("each.value.name"),
        size=Expression("each.value.size"),
        volume_type=Expression("each.value.type"),
        enable_online_resize=True,
        lifecycle={"prevent_destroy": True},
    )


def _fixed_ip(address: IP) -> Json:
    subnet = Expression(f"openstack_networking_subnet_v2.ipv{address.version}")
    return {"subnet_id": subnet["id"], "ip_address": address}


def _port(tofu: File, cluster: Cluster, node: Node, groups: list[Expression]) -> Expression:
    # OpenStack drops packets to or from any address that is not the port's own or paired with it.
    paired = [
        *(cluster.spec.api_server.vip if node.is_control_plane else ()),
        *(node.pod_ranges if cluster.spec.cni == "routed" else ()),
    ]
    return tofu.resource(
        _PORT,
        label(node),
        name=f"{cluster.name}-{node.name}",
        network_id=_NETWORK_ID,
        admin_state_up=True,
        fixed_ip=[_fixed_ip(interface.ip) for _, interface in sorted(by_family(node.interfaces).items())],
        security_group_ids=[group["id"] for group in groups],
        allowed_address_pairs=[{"ip_address": address} for address in paired] or None,
    )


def _instance(tofu: File, cluster: Cluster, node: Node, port: Expression, volume: Expression) -> None:
    name, machine = f"{cluster.name}-{node.name}", Instance.of(node.settings)
    keys = machines.authorized_keys(cluster, node)
    pair = tofu.resource("openstack_compute_keypair_v2", label(node), name=name, public_key=keys[0])
    # These matter only until NixOS is installed, and a change to any would erase it.
    ignored = ["image_id", "image_name", "key_pair", "user_data"]
    if held := machines.takes_turns(cluster, node):
        # The first restarts it, or replaces it once the cloud has retired its flavor. The other replaces it.
        ignored += ["flavor_name", "availability_zone"]
    instance = tofu.resource(
        "openstack_compute_instance_v2",
        label(node),
        name=name,
        image_name=machine.image,
        flavor_name=machine.flavor,
        availability_zone=machine.availability_zone,
        key_pair=pair["name"],
        user_data=_cloud_config(machines.ssh_user(node), keys),
        network=[{"port": port["id"]}],
        lifecycle={"ignore_changes": ignored},
        depends_on=[f"{_ROUTER_INTERFACE}.ipv{family}" for family in by_family(node.interfaces)],
    )
    tofu.resource(
        "openstack_compute_volume_attach_v2", label(node), instance_id=instance["id"], volume_id=volume["id"]
    )
    if held:
        _warn_of_held_changes(tofu, node, name, instance)


def _warn_of_held_changes(tofu: File, node: Node, name: str, instance: Expression) -> None:
    machine = Instance.of(node.settings)
    resize = shlex.join(["openstack", "server", "resize", "--wait", "--flavor", machine.flavor or "", name])
    message = (
        f"{node.name} keeps its flavor, since a resize restarts it. {ONE_AT_A_TIME}\n"
        f"  {resize}\n  openstack server resize confirm {name}"
    )
    tofu.warn_unless(f"flavor_of_{label(node)}", instance["flavor_name"], machine.flavor, message)
    # A host may follow the zone, and Nova does not report that part.
    if zone := (machine.availability_zone or "").partition(":")[0]:
        message = (
            f"{node.name} stays in its zone, since a move erases its system. {ONE_AT_A_TIME}\n"
            f"  tofu apply -replace={instance.code}\n  kubegen install {node.name} --replace"
        )
        actual = Expression(f'split(":", {instance.code}.availability_zone)[0]')
        tofu.warn_unless(f"zone_of_{label(node)}", actual, zone, message)


def _cloud_config(user: str, keys: list[str]) -> str:
    """Let the operator in under the name that NixOS will know too, whatever the image calls its user."""
    settings: Json = {"disable_root": False, "ssh_authorized_keys": keys}
    if user != "root":
        account = {"name": user, "sudo": "ALL=(ALL) NOPASSWD:ALL", "ssh_authorized_keys": keys}
        settings["users"] = ["default", account]
    return f"#cloud-config\n{json.dumps(settings, ensure_ascii=False)}\n"


def _floating_ip(tofu: File, cloud: OpenStack, owner: str, port: Expression) -> Expression:
    """Add a floating IP. It is tied to its port separately, so that it outlives a port that is made anew."""
    tofu.resource(_FLOATING_IP, owner, pool=cloud.external_network)
    address = floating_address(owner)
    tie = {"floating_ip": address, "port_id": port["id"], "depends_on": [f"{_ROUTER_INTERFACE}.ipv4"]}
    tofu.resource("openstack_networking_floatingip_associate_v2", owner, **tie)
    return address
