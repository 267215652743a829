"""Check whether the old cluster's objects fit the inventory, and what does not come along."""

import re
from collections.abc import Iterator
from ipaddress import ip_address, ip_network

from kubegen.cluster import Cluster, program_settings
from kubegen.errors import Problem, format_names
from kubegen.inventory.types.freeform import Json
from kubegen.migrate.data import leftovers
from kubegen.migrate.data.objects import Objects, full_name, is_system, name, owner_uids
from kubegen_node.versions import Skew, Version, minor_version, skew

# Kubelets, the old tools and feature discovery set these by themselves.
_AUTOMATIC = re.compile(
    r"((beta|node|feature\.node)\.)?kubernetes\.io/|node\.k0sproject\.io/"
    r"|node-role\.kubernetes\.io/(control-plane|master)$"
)


def obstacles(cluster: Cluster, objects: Objects) -> Iterator[Problem]:
    if (version := _version(objects)) and skew(version, cluster.version) is Skew.DOWNGRADE:
        message = f"the old cluster runs Kubernetes {version}, and cannot go back to {cluster.version}"
        yield Problem(message, f"Set `kubernetesVersion` to {version}, render and deploy.")
    yield from _addresses(cluster, objects)
    cni = cluster.spec.cni
    others = [item for item in objects.of_kind("DaemonSet") if _is_pod_network(item) and name(item) != cni]
    if others and cni != "none":
        message = (
            f"the old pod network would run beside `{cni}`: {format_names(sorted(map(full_name, others)))}"
        )
        remedy = _again("`network.cni` to `none`") + " You can change the network after the move."
        yield Problem(message, remedy)


def warnings(cluster: Cluster, objects: Objects) -> Iterator[Problem]:
    if (version := _version(objects)) and skew(version, cluster.version) is Skew.SKIPS_MINOR:
        message = f"from {version} to {cluster.version} skips a minor version"
        remedy = "Upgrade the old cluster first, or set `kubernetesVersion`."
        yield Problem(f"{message}, which Kubernetes does not support", remedy, warning=True)
    yield from _tokens(cluster, objects)

    new = {pair for node in cluster.nodes for pair in node.labels.items()}
    old = {pair for node in objects.of_kind("Node") for pair in node["metadata"].get("labels", {}).items()}
    if lost := [f"{key}={value}" for key, value in old - new if not _AUTOMATIC.match(key)]:
        remedy = "If pods ask for them, add them to the inventory's `labels`."
        message = f"no new node has these labels of the old ones: {format_names(sorted(lost))}"
        yield Problem(message, remedy, warning=True)
    if bare := [full_name(pod) for pod in objects.of_kind("Pod") if _is_bare(pod)]:
        remedy = "Create them again after the move."
        yield Problem(
            f"no controller will bring these Pods back: {format_names(sorted(bare))}", remedy, warning=True
        )
    if local := [name(volume) for volume in objects.of_kind("PersistentVolume") if _is_local(volume)]:
        remedy = "A snapshot holds no volume's data. Copy those to a node of the same name, at the same path."
        message = f"these volumes are on the old nodes' disks: {format_names(sorted(local))}"
        yield Problem(message, remedy, warning=True)


def _version(objects: Objects) -> Version | None:
    # No kubelet is newer than its API server, and those on the control planes are as new.
    stated = (node.get("status", {}).get("nodeInfo", {}) for node in objects.of_kind("Node"))
    return max(filter(None, (minor_version(info.get("kubeletVersion", "")) for info in stated)), default=None)


def _addresses(cluster: Cluster, objects: Objects) -> Iterator[Problem]:
    network, replaced = cluster.network, leftovers.dns_objects(cluster, objects)
    holders = {
        ip_address(address): full_name(service)
        for service in objects.of_kind("Service")
        for address in service["spec"].get("clusterIPs", ())
        if address != "None" and service not in replaced
    }
    api = next((address for address, holder in holders.items() if holder == "default/kubernetes"), None)
    if api and api != network.api_addresses[0]:
        message = f"the old service range starts at {api - 1}, but the inventory has {network.services[0]}"
        yield Problem(message, _again("`network.services` to the old range"))
    elif any(ip_network(cidr) not in network.services for cidr in objects.service_ranges):
        message = f"the old cluster's service ranges are {', '.join(objects.service_ranges)}"
        yield Problem(message, _again("`network.services` to those"))
    elif cluster.spec.addons.coredns and (holder := holders.get(network.dns_address)):
        remedy = "Give that Service another address in the old cluster, and take a new snapshot."
        yield Problem(f"CoreDNS needs {network.dns_address}, which the Service {holder} has", remedy)


def _tokens(cluster: Cluster, objects: Objects) -> Iterator[Problem]:
    # The old API server's flags are in its Pod, where it ran as one.
    given = program_settings.of_cluster(cluster.inventory)["kube-apiserver"].items("service-account-issuer")
    new = given or [f"https://kubernetes.default.svc.{cluster.network.domain}"]
    pods = filter(is_system, objects.of_kind("Pod"))
    servers = (pod for pod in pods if name(pod).startswith("kube-apiserver-"))
    containers = (container for pod in servers for container in pod["spec"]["containers"])
    words = (word for item in containers for word in (*item.get("command", ()), *item.get("args", ())))
    old = {word.partition("=")[2] for word in words if word.startswith("--service-account-issuer=")}
    for issuer in sorted(old.difference(new)):
        remedy = "Add it to `service-account-issuer` in `apiServer.extraArgs`, render and deploy."
        yield Problem(f"tokens of the old issuer {issuer} will be refused", remedy, warning=True)


def _is_pod_network(daemon_set: Json) -> bool:
    volumes = daemon_set["spec"]["template"]["spec"].get("volumes", ())
    return any(volume.get("hostPath", {}).get("path", "").startswith("/etc/cni") for volume in volumes)


def _is_bare(pod: Json) -> bool:
    is_static = "kubernetes.io/config.mirror" in pod["metadata"].get("annotations", {})
    return not (owner_uids(pod) or is_static or pod.get("status", {}).get("phase") in ("Succeeded", "Failed"))


def _is_local(volume: Json) -> bool:
    return not {"local", "hostPath"}.isdisjoint(volume["spec"])


def _again(setting: str) -> str:
    then = "Then run `kubegen render --fresh` and `kubegen deploy --no-bootstrap`."
    return f"Run `kubegen reset --all`, and set {setting}. {then}"
