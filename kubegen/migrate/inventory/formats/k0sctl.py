"""Read k0sctl.yaml: the hosts, and k0s' own configuration inside it or as a second document."""

import re

from kubegen import secrecy
from kubegen.cluster.deriving import CONTROL_PLANE
from kubegen.errors import KubegenError
from kubegen.migrate.inventory import advice, finishing, nodes, programs
from kubegen.migrate.inventory.draft import Draft, Node, words
from kubegen.migrate.inventory.programs import Flag
from kubegen.migrate.inventory.values import NotNeeded, Value

_ISSUER = "https://kubernetes.default.svc"
_ROLES = ("controller", "controller+worker", "single", "worker")
_POD_NETWORKS = {"kuberouter": "kube-router", "calico": "Calico"}
_SWITCHES = ("enable-worker", "no-taints", "single")
_RANGES = (("pods", "podCIDR", "10.244.0.0/16"), ("services", "serviceCIDR", "10.96.0.0/12"))
_SECTIONS = {"apiServer": "api", "etcd": "storage.etcd"}  # where they differ from the program's name
_NOTES = advice.table("k0sctl")["notes"]


def claims(document: Value) -> bool:
    return document["apiVersion"].text.startswith(("k0sctl.k0sproject.io/", "k0s.k0sproject.io/"))


def fill(draft: Draft, documents: list[Value]) -> None:
    clusters = [document for document in documents if document["apiVersion"].text.startswith("k0sctl")]
    if len(clusters) != 1:
        message = "a second cluster starts here" if clusters else "k0s' own configuration has no hosts"
        raise (clusters or documents)[-1].error(message, "Give one k0sctl.yaml.")
    cluster = clusters[0]
    apart = (document for document in documents if document is not cluster)
    config = cluster["spec.k0s.config"] or next(apart, cluster["spec.k0s.config"])
    config.move(())
    spec, hosts = config["spec"], cluster["spec.hosts"].records("hosts")

    draft.assume("name", "k0s-cluster")
    draft.carry("name", cluster["metadata.name"])
    draft.version(cluster["spec.k0s.version"])
    _network(draft, spec["network"])
    _api(draft, spec)
    for program in ("apiServer", "etcd", "controllerManager", "scheduler"):
        section = spec[_SECTIONS.get(program, program)]
        flags = [*programs.flags_in(section["extraArgs"]), *programs.flags_in(section["rawArgs"])]
        programs.carry_flags(draft, program, flags)
    for gate in spec["featureGates"].items:
        if gate["name"].text and not gate["components"].items:
            draft.put(("featureGates", gate["name"].text), gate["enabled"].is_on(), gate)
    for host in hosts:
        _host(draft, host, spec["workerProfiles"])
    controllers = [node for node in draft.nodes if node.get("role") == "control-plane"]
    if len(controllers) == 1 and ("address",) not in controllers[0].settings:
        controllers[0].carry("address", spec["api.address"])
    _charts(draft, spec["extensions.helm"])
    _note_what_the_snapshot_brings(draft, spec, hosts)


def _network(draft: Draft, network: Value) -> None:
    dual = network["dualStack"]
    is_dual = dual["enabled"].is_on()
    six_first = network["primaryAddressFamily"].use() == "IPv6"
    for key, field, usual in _RANGES:
        first, second = network[field], dual[f"IPv6{field}"]
        if is_dual and second.text:
            both = [first.text or usual, second.text]
            draft.put(("network", key), both[::-1] if six_first else both, first, second)
        else:
            draft.assume(("network", key), usual)
            draft.carry(("network", key), first)
    if 6 in draft.families:
        draft.assume("network.nodeMask.ipv6", 117)
    draft.carry("network.domain", network["clusterDomain"])

    proxy = network["kubeProxy"]
    if proxy["disabled"].is_on():
        draft.put("kubeProxy.enable", False)
    draft.assume("kubeProxy.settings.mode", "iptables")
    for key, value in proxy.entries.items():
        if key not in ("disabled", "extraArgs", "rawArgs"):
            programs.carry_settings(draft, "kubeProxy", value, (key,))


def _api(draft: Draft, spec: Value) -> None:
    api, balancing = spec["api"], spec["network.controlPlaneLoadBalancing"]
    for flag in ("service-account-issuer", "api-audiences"):
        draft.put(("apiServer", "extraArgs", flag), _ISSUER, comment="k0s', so that old tokens stay valid")
    draft.assume("apiServer.extraArgs.anonymous-auth", False)
    external, port = api["externalAddress"], api["port"]
    if port.text == "6443":
        port.use()
    if external.text and port.text not in ("", "6443") and ":" not in external.text:
        draft.put("apiServer.endpoint", f"{external.text}:{port.text}", external)
    else:
        draft.carry("apiServer.endpoint", external)
    draft.extend("apiServer.extraSANs", api["sans"].items)
    programs.carry_lifetime(draft, "caDays", api["ca.expiresAfter"])
    programs.carry_lifetime(draft, "leafDays", api["ca.certificatesExpireAfter"])
    if balancing["enabled"].is_on():
        instances = balancing["keepalived.vrrpInstances"].items
        floating = [ip for instance in instances for ip in instance["virtualIPs"].items]
        by_family = {":" in ip.text: ip for ip in reversed(floating) if ip.text}
        if chosen := list(by_family.values()):
            draft.put("apiServer.vip", [ip.text.partition("/")[0] for ip in chosen], *chosen)


def _host(draft: Draft, host: Value, profiles: Value) -> None:
    if (role := host["role"].use()) not in _ROLES:
        raise host["role"].error("this is not a role of k0s", f"Choose from: {', '.join(_ROLES)}.")
    if host["reset"].is_on():
        host.leave(NotNeeded("k0sctl was told to take this host out of the cluster."))
        return
    draft.nodes.append(node := Node(host))
    flags = programs.flags_in(host["installFlags"])
    nodes.set_name(draft, node, host["hostname"])
    if role != "worker":
        given = {flag.name for flag in flags if flag.name in _SWITCHES and flag.text == "true"}
        has_kubelet = role != "controller" or bool(given - {"no-taints"})
        is_open = host["noTaints"].is_on() or role == "single" or bool(given - {"enable-worker"})
        node.put("role", "control-plane")
        node.put("schedulable", has_kubelet and is_open)
        if has_kubelet:
            node.put(("labels", CONTROL_PLANE), "true")
        elif not node.name:  # it never was a Node, so nothing depends on its name
            node.name = f"controller-{sum(other.get('role') == 'control-plane' for other in draft.nodes)}"
    node.carry("address", host["privateAddress"])
    node.carry("interface", host["privateInterface"])
    chosen = next((flag.text for flag in flags if flag.name == "profile"), "default")
    for profile in (profile for profile in profiles.items if profile["name"].text == chosen):
        profile["name"].use()
        programs.carry_settings(node, "kubelet", profile["values"])
    for flag in flags:
        _install_flag(draft, node, flag)
    ssh = host["ssh"] or host["openSSH"]
    nodes.set_ssh_host(node, ssh["address"])
    nodes.set_ssh_login(node, ssh["user"], ssh["port"], ssh["keyPath"])
    if host["localhost.enabled"].is_on():
        node.put("ssh.local", True)
    for name, value in host["environment"].entries.items():
        programs.carry_proxy(draft, name, value)


def _install_flag(draft: Draft, node: Node, flag: Flag) -> None:
    name, text, origin = flag
    if name in (*_SWITCHES, "profile"):
        origin.use()
    elif name in ("labels", "taints"):
        kubelet_flag = "node-labels" if name == "labels" else "register-with-taints"
        programs.carry_flags(draft, "kubelet", [Flag(kubelet_flag, text, origin)], node)
    elif name == "kubelet-extra-args":
        origin.data = text
        programs.carry_flags(draft, "kubelet", programs.flags_in(origin), node)
    elif name == "enable-cloud-provider" and text == "true":
        node.put("kubelet.extraArgs.cloud-provider", "external", origin)
    elif name == "disable-components":
        disabled = set(words(origin.derive(text)))
        for key, component in (("kubeProxy.enable", "kube-proxy"), ("addons.coredns", "coredns")):
            if component in disabled:
                draft.put(key, False, origin)
        if disabled - {"kube-proxy", "coredns"}:
            origin.leave(NotNeeded("beside kube-proxy and CoreDNS, kubegen runs only what you turn on."))


def _charts(draft: Draft, helm: Value) -> None:
    repositories = {entry["name"].text: entry for entry in helm["repositories"].items}
    for chart in helm["charts"].items:
        prefix, _, name = chart["chartname"].text.partition("/")
        repository = repositories.get(prefix)
        origins = [chart[key] for key in ("name", "chartname", "version", "namespace", "values")]
        if prefix == "oci:":
            data: dict[str, object] = {"chart": chart["chartname"].text}
        elif repository and not (repository["password"] or repository["certFile"]):
            data = {"repository": repository["url"].text, "chart": name}
            origins += [repository["name"], repository["url"]]
        else:
            chart.leave(_NOTES["chart-source"])
            continue
        data |= {key: chart[key].text for key in ("version", "namespace") if chart[key].text}
        if (given := _values(chart["values"])) is None or secrecy.suspects(data | {"values": given}):
            chart.leave(_NOTES["chart-secret"])
        elif re.fullmatch(r"[a-z0-9-]+", chart["name"].text):
            data |= {"values": given} if given else {}
            draft.put(("charts", chart["name"].text), data, *origins, public=True)


def _values(written: Value) -> object:
    """Return a chart's values, or None if they cannot be read, and so cannot be searched for secrets."""
    try:
        documents = written.unfold(written.keys)
    except KubegenError:
        return None
    return documents[0].plain() if len(documents) == 1 else None if documents else {}


def _note_what_the_snapshot_brings(draft: Draft, spec: Value, hosts: list[Value]) -> None:
    storage, provider = spec["storage.type"], spec["network.provider"].use() or "kuberouter"
    draft.notes.append(_NOTES["kubelet-folder"])
    if storage.use() == "kine" or (not storage and any(host["role"].text == "single" for host in hosts)):
        draft.tasks.append(_NOTES["kine"])
        if provider not in _POD_NETWORKS:
            draft.put("network.cni", "none", comment="install your pod network again")
    else:
        finishing.keep_pod_network(draft, _POD_NETWORKS.get(provider, ""))
        draft.notes.append(_NOTES["own-objects"])
