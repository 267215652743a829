"""Read a kubespray inventory, with the variables beside it."""

from dataclasses import dataclass

from kubegen import secrecy
from kubegen.inventory.reader.document import Plain
from kubegen.migrate.inventory import advice, finishing, nodes, programs
from kubegen.migrate.inventory.draft import Draft, Node, one_or_many, words
from kubegen.migrate.inventory.formats import ansible
from kubegen.migrate.inventory.programs import Flag
from kubegen.migrate.inventory.values import NotNeeded, Value

_TABLE = advice.table("kubespray")
_CONTROL_PLANES = {"kube_control_plane", "kube-control-plane", "kube-master", "kube_master"}
_WORKERS = {"kube_node", "kube-node", "calico_rr", "calico-rr"}
_CLUSTER = {*_CONTROL_PLANES, *_WORKERS, "etcd"}
# kubespray itself puts the first group of each pair into the second.
_IMPLIED = [
    *((group, "k8s_cluster") for group in sorted(_CONTROL_PLANES | _WORKERS)),
    ("kube-master", "kube_control_plane"),
    ("kube-node", "kube_node"),
]
_POD_NETWORKS = {"calico": "Calico", "cilium": "Cilium", "flannel": "flannel", "kube-router": "kube-router"}
_FOR_NO_NODE = "It is for a host or a group that has no node of the cluster, or in a file that Ansible skips."


def claims(document: Value) -> bool:
    groups = document.entries
    own = not (_CONTROL_PLANES | _WORKERS).isdisjoint(groups)
    return own or any(claims(group["children"]) for group in groups.values())


def has_hosts(document: Value) -> bool:
    return any(group["hosts"].data or has_hosts(group["children"]) for group in document.children)


@dataclass(frozen=True)
class _Variables:
    host: ansible.Host

    def __getitem__(self, name: str) -> Value:
        value = self.host.variables.get(name, self.host.source.derive(None))
        if (target := ansible.follow_reference(value, self.host.variables)) is not value:
            value.used = True
        return target

    def field(self, name: str) -> Value:
        """Return a variable as kubespray writes it into a configuration file, without its quotes."""
        if (value := self[name]).text:
            value.data = Plain(value.text)
        return value

    def first(self, *names: str) -> Value:
        return next((value for name in names if (value := self[name]).data), self[""])


def fill(draft: Draft, documents: list[Value]) -> None:
    inventory = ansible.Inventory(documents, _IMPLIED)
    draft.documents += inventory.documents_beside
    members = [host for host in inventory.hosts if host.groups & _CLUSTER]
    if not (control_planes := [host for host in members if host.groups & _CONTROL_PLANES]):
        remedy = "Give the cluster's own inventory."
        raise documents[0].error("no host is in the group kube_control_plane", remedy)
    if not any("etcd" in host.groups for host in members):
        for host in control_planes:
            host.groups.add("etcd")
    _cluster(draft, _Variables(control_planes[0]))
    for host in members:
        _node(draft, host)
    _explain(draft, inventory, members)


def _explain(draft: Draft, inventory: ansible.Inventory, members: list[ansible.Host]) -> None:
    """Say why some variables and hosts are of no use, where their names do not tell."""
    applied = {value for host in members for scope in host.scopes for value in scope.children}
    for scope in inventory.scopes.values():
        for name, value in scope.entries.items():
            is_switch = name.endswith("_enabled") or name.startswith("enable_")
            if value not in applied:
                value.leave(_FOR_NO_NODE)
            elif is_switch and value.text.lower() == "false" and not value.used:
                value.leave(NotNeeded("it was off."))
    if others := ", ".join(host.name for host in inventory.hosts if not host.groups & _CLUSTER):
        draft.notes.append(f"These hosts are in none of the cluster's groups, and are left out: {others}.")
    for document in draft.documents:
        if secrecy.is_ansible_vault(document.text):
            document.leave("The file is encrypted, and was not read.")
            draft.tasks.append(f"Check whether {document.file} changes ranges, names or flags.")


def _cluster(draft: Draft, variables: _Variables) -> None:
    draft.assume("name", "cluster.local")
    draft.carry("name", variables["cluster_name"])
    domain = variables["dns_domain"]
    follows_name = not domain or domain.text.replace(" ", "") == "{{cluster_name}}"
    domain.used = follows_name
    draft.carry("network.domain", variables["cluster_name"] if follows_name else domain)
    draft.version(variables["kube_version"])
    _ranges(draft, variables)
    _endpoint(draft, variables)
    _programs(draft, variables)
    for name in ("http_proxy", "https_proxy", "no_proxy", "additional_no_proxy"):
        programs.carry_proxy(draft, name, variables[name])
    for entry in variables["containerd_registries_mirrors"].items:
        for mirror in entry["mirrors"].items:
            programs.carry_mirror(draft, entry["prefix"].text, mirror["host"], entry["prefix"])
    draft.extend("network.upstreamDNS", variables["upstream_dns_servers"].items)
    programs.carry_algorithm(draft, variables["kube_asymmetric_encryption_algorithm"])
    programs.carry_lifetime(draft, "leafDays", variables["kube_cert_validity_period"])
    programs.carry_lifetime(draft, "caDays", variables["kube_ca_cert_validity_period"])

    plugin = variables["kube_network_plugin"].use() or "calico"
    finishing.keep_pod_network(draft, _POD_NETWORKS.get(plugin, ""))
    replacement = variables[_TABLE["replaces-kube-proxy"].get(plugin, "")]
    if variables["kube_proxy_remove"].is_on() or replacement.text == "strict" or replacement.is_on():
        draft.put("kubeProxy.enable", False, replacement)
    if variables["kube_encrypt_secret_data"].is_on():
        draft.notes.append(advice.COMMON["notes"]["encrypted"])
    draft.notes.append(_TABLE["notes"]["dns"])


def _ranges(draft: Draft, variables: _Variables) -> None:
    wanted = {4: variables["ipv4_stack"].is_on(default=True)}
    wanted[6] = variables.first("ipv6_stack", "enable_dual_stack_networks").is_on()
    suffixes = {family: "_ipv6" * (family == 6) for family, is_on in wanted.items() if is_on}
    for key, variable in (("pods", "kube_pods_subnet"), ("services", "kube_service_addresses")):
        cidrs = {variable + suffix: variables[variable + suffix] for suffix in suffixes.values()}
        texts = [value.text or _TABLE["defaults"][name] for name, value in cidrs.items()]
        comment = "" if any(cidrs.values()) else "the old default"
        draft.put(("network", key), one_or_many(texts), *cidrs.values(), comment=comment)
    if wanted[6]:
        draft.assume("network.nodeMask.ipv6", 120)
    for family, suffix in suffixes.items():
        draft.carry(f"network.nodeMask.ipv{family}", variables[f"kube_network_node_prefix{suffix}"])


def _endpoint(draft: Draft, variables: _Variables) -> None:
    balancer = variables["loadbalancer_apiserver"]
    address = ansible.follow_reference(balancer["address"], variables.host.variables)
    port = ansible.follow_reference(balancer["port"], variables.host.variables)
    name = variables["apiserver_loadbalancer_domain_name"]
    if balancer and (host := name or address):
        text = f"[{host.text}]" if ":" in host.text else host.text
        origins = (host, port, balancer["address"], balancer["port"])
        draft.put("apiServer.endpoint", f"{text}:{port.text or 6443}", *origins)
    if name:
        draft.extend("apiServer.extraSANs", [address if balancer else name])
    draft.extend("apiServer.extraSANs", variables["supplementary_addresses_in_ssl_keys"].items)
    if variables["kube_vip_enabled"].is_on() and variables["kube_vip_controlplane_enabled"].is_on():
        draft.carry("apiServer.vip", variables["kube_vip_address"])
    if variables["kube_apiserver_port"].text == "6443":
        variables["kube_apiserver_port"].use()


def _flags(variables: _Variables, table: dict[str, str]) -> list[Flag]:
    values = ((flag, variables[name]) for name, flag in table.items())
    return [Flag(flag, ",".join(words(value)), value) for flag, value in values if words(value)]


def _programs(draft: Draft, variables: _Variables) -> None:
    programs.carry_gates(draft, ("featureGates",), words(gates := variables["kube_feature_gates"]), gates)
    for program, table in _TABLE["flags"].items():
        programs.carry_flags(draft, program, _flags(variables, table))
    if variables["kube_oidc_auth"].is_on():
        programs.carry_flags(draft, "apiServer", _flags(variables, _TABLE["oidc"]))
    for program, name in _TABLE["extra-args"].items():
        programs.carry_flags(draft, program, programs.flags_in(variables[name]))
    draft.assume("kubeProxy.settings.mode", "ipvs")
    for name, dotted in _TABLE["kube-proxy"].items():
        programs.carry_settings(draft, "kubeProxy", variables.field(name), tuple(dotted.split(".")))


def _node(draft: Draft, host: ansible.Host) -> None:
    draft.nodes.append(node := Node(host.source))
    own_name, groups, variables = host.source.derive(host.name), host.groups, _Variables(host)
    override = variables["kube_override_hostname"]
    is_renamed = override.text and "inventory_hostname" not in override.text
    nodes.set_name(draft, node, override if is_renamed else own_name)
    is_control_plane, is_worker = bool(groups & _CONTROL_PLANES), bool(groups & _WORKERS)
    if is_control_plane:
        node.put("role", "control-plane")
        node.put("schedulable", is_worker)
    elif not is_worker:
        node.put("role", "etcd")
    if is_control_plane != ("etcd" in groups) and (is_control_plane or is_worker):
        node.put("etcd", "etcd" in groups)

    addresses = [variables["ip6" if family == 6 else "ip"] for family in draft.families or [4]]
    if texts := [address.text for address in addresses if address.text]:
        node.put("address", one_or_many(texts), *addresses)
    if variables["access_ip"].text in texts:
        variables["access_ip"].use()
    reached = variables.first("ansible_host", "ansible_ssh_host")
    if reached or not texts or "." in host.name:
        nodes.set_ssh_host(node, reached or own_name)
    user = variables.first("ansible_user", "ansible_ssh_user")
    port = variables.first("ansible_port", "ansible_ssh_port")
    key = variables.first("ansible_ssh_private_key_file", "ansible_private_key_file")
    nodes.set_ssh_login(node, user, port, key)
    for entry in variables["additional_sysctl"].items:
        if entry["name"].text:
            node.put(("sysctls", entry["name"].text), entry["value"].text, entry)
    if is_control_plane or is_worker:
        _kubelet(draft, node, variables)


def _kubelet(draft: Draft, node: Node, variables: _Variables) -> None:
    nodes.add_labels(node, variables["node_labels"])
    for taint in variables["node_taints"].items:
        if taint.text:
            nodes.add_taint(node, taint.text, taint)
    for name, dotted in _TABLE["kubelet"].items():
        programs.carry_settings(node, "kubelet", variables.field(name), tuple(dotted.split(".")))
    gates = variables["kubelet_feature_gates"]
    programs.carry_gates(node, ("kubelet", "settings", "featureGates"), words(gates), gates)
    programs.carry_settings(node, "kubelet", variables["kubelet_config_extra_args"])
    programs.carry_flags(draft, "kubelet", programs.flags_in(variables["kubelet_custom_flags"]), node)
    if variables["cloud_provider"].text == "external":
        node.carry("kubelet.extraArgs.cloud-provider", variables["cloud_provider"])
