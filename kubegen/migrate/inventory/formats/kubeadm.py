"""Read kubeadm's configuration in v1beta3 or v1beta4, from its files or its ConfigMaps."""

from collections import defaultdict

from kubegen.migrate.inventory import finishing, nodes, programs
from kubegen.migrate.inventory.draft import Draft, Node
from kubegen.migrate.inventory.values import Value

_GROUPS = ("kubeadm.k8s.io/", "kubelet.config.k8s.io/", "kubeproxy.config.k8s.io/")
# Each ConfigMap holds its configuration under one key.
_CONFIG_MAPS = {
    "kubeadm-config": "ClusterConfiguration",
    "kubelet-config": "kubelet",
    "kube-proxy": "config.conf",
}
# `kubeadm config print` writes this where it has no address.
_EXAMPLE_ADDRESS = "1.2.3.4"


def claims(document: Value) -> bool:
    return document["apiVersion"].text.startswith(_GROUPS) or bool(_inside(document))


def _inside(document: Value) -> Value | None:
    key = _CONFIG_MAPS.get(document["metadata.name"].text) if document["kind"].text == "ConfigMap" else None
    return document["data"].entries.get(key or "")


def fill(draft: Draft, documents: list[Value]) -> None:
    by_kind = defaultdict[str, list[Value]](list)
    for document in documents:
        for config in inner.unfold() if (inner := _inside(document)) else [document]:
            by_kind[config["kind"].text].append(config)
    if len(clusters := by_kind["ClusterConfiguration"]) > 1:
        message = f"a second ClusterConfiguration; the first is at {clusters[0].place}"
        raise clusters[1].error(message, "Give only the one that the cluster runs.")

    draft.knows_all_nodes = False
    finishing.keep_pod_network(draft)
    draft.assume("kubeProxy.settings.mode", "iptables")
    if clusters:
        _cluster(draft, clusters[0])
    else:
        draft.gap("network.services", "`serviceSubnet` in the ConfigMap kube-system/kubeadm-config")
    for config in by_kind["InitConfiguration"]:
        _node(draft, config, config["localAPIEndpoint"], is_control_plane=True)
    for config in by_kind["JoinConfiguration"]:
        is_control_plane = "controlPlane" in config.entries
        _node(draft, config, config["controlPlane.localAPIEndpoint"], is_control_plane=is_control_plane)
    for config in by_kind["KubeletConfiguration"]:
        programs.carry_settings(draft.defaults, "kubelet", config)
    for config in by_kind["KubeProxyConfiguration"]:
        programs.carry_settings(draft, "kubeProxy", config)


def _cluster(draft: Draft, cluster: Value) -> None:
    draft.assume("name", "kubernetes")
    draft.assume("network.services", "10.96.0.0/12")
    draft.carry("name", cluster["clusterName"])
    draft.version(cluster["kubernetesVersion"])
    draft.ranges("network.pods", cluster["networking.podSubnet"])
    draft.ranges("network.services", cluster["networking.serviceSubnet"])
    draft.carry("network.domain", cluster["networking.dnsDomain"])
    draft.carry("apiServer.endpoint", cluster["controlPlaneEndpoint"])
    if draft.get("apiServer.endpoint"):
        draft.tasks.append(
            "If kube-vip or keepalived held the endpoint's address on the old control planes, "
            "write that address in `apiServer.vip`."
        )
    draft.extend("apiServer.extraSANs", cluster["apiServer.certSANs"].items)
    for program in ("apiServer", "controllerManager", "scheduler"):
        programs.carry_flags(draft, program, programs.flags_in(cluster[program]["extraArgs"]))
    programs.carry_flags(draft, "etcd", programs.flags_in(cluster["etcd.local.extraArgs"]))
    programs.carry_algorithm(draft, cluster["encryptionAlgorithm"])
    programs.carry_lifetime(draft, "leafDays", cluster["certificateValidityPeriod"])
    programs.carry_lifetime(draft, "caDays", cluster["caCertificateValidityPeriod"])
    for key, off in (("addons.coredns", "dns.disabled"), ("kubeProxy.enable", "proxy.disabled")):
        if cluster[off].is_on():
            draft.put(key, False, cluster[off])


def _node(draft: Draft, document: Value, endpoint: Value, *, is_control_plane: bool) -> None:
    draft.nodes.append(node := Node(document))
    registration, address = document["nodeRegistration"], endpoint["advertiseAddress"]
    if is_control_plane:
        node.put("role", "control-plane")
        node.put("schedulable", False)
    if address.text in (_EXAMPLE_ADDRESS, "0.0.0.0", "::"):
        address.leave("This is no real address. Give the node's own.")
    else:
        node.carry("address", address)
    if (address.text, registration["name"].text) == (_EXAMPLE_ADDRESS, "node"):
        registration["name"].leave("This is kubeadm's example. Give the node's own name.")
    else:
        nodes.set_name(draft, node, registration["name"])
    if endpoint["bindPort"].text == "6443":
        endpoint["bindPort"].use()
    if registration["taints"]:
        nodes.add_taints(node, registration["taints"])
    programs.carry_flags(draft, "kubelet", programs.flags_in(registration["kubeletExtraArgs"]), node)
    for phase in document["skipPhases"].items:
        if phase.text in ("addon", "addon/kube-proxy"):
            draft.put("kubeProxy.enable", False, phase)
        if phase.text in ("addon", "addon/coredns"):
            draft.put("addons.coredns", False, phase)
