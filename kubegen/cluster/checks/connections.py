"""Refuse settings that the programs accept, but that would cut the cluster off from itself."""

import re
from itertools import combinations

from kubegen.cluster import ports, program_settings
from kubegen.cluster.distribution import Distribution
from kubegen.cluster.ports import EVERYWHERE, Socket
from kubegen.cluster.program_settings import ENABLE, ProgramSettings
from kubegen.inventory.levels import ListedNode
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import suggest
from kubegen.inventory.sections.node import NodeSettings
from kubegen.inventory.sections.spec import Spec
from kubegen.support import tables

_EVERY_ADDRESS = (None, "", "0.0.0.0", "::")
_NEEDED_APIS = (
    *("api/all", "api/ga", "api/v1", "v1", "apps/v1"),
    *(f"{group}.k8s.io/v1" for group in ("authentication", "authorization", "coordination", "discovery")),
    "rbac.authorization.k8s.io/v1",
)
_DRIVERS = ("systemd", "cgroupfs")
_VITAL = ("ssh", "api", "etcd-client", "etcd-peer", "kubelet")


def check(inventory: Inventory) -> None:
    spec, programs = inventory.spec, program_settings.of_cluster(inventory)
    planes = sum(node.settings.is_control_plane for node in inventory.nodes)
    _api_server(spec, programs["kube-apiserver"], planes)
    _authorization(programs["kube-apiserver"])
    _admission(spec, programs["kube-apiserver"])
    _controllers(programs, planes)
    for name in ("kube-proxy", "kube-scheduler"):
        _kind(programs[name])
    for nodes, kubelet in program_settings.kubelets(inventory):
        _kind(kubelet)
        _kubelet(spec, nodes, kubelet)
    _listeners(inventory, programs)


def _api_server(spec: Spec, api: ProgramSettings, planes: int) -> None:
    has_own_unit, bootstraps = not Distribution.of(spec).embeds_etcd, spec.keys.kubelets == "bootstrap"
    if api.get("--bind-address") not in _EVERY_ADDRESS and has_own_unit:
        message = "the API server must answer both on the loopback address and on the node's"
        api.error("--bind-address", message, "Remove it.")
    turned = dict(item.partition("=")[::2] for item in api.items("runtime-config"))
    for name in (name for name in _NEEDED_APIS if turned.get(name) == "false"):
        if not (name in ("api/all", "api/ga") and "true" in turned.values()):
            api.error("--runtime-config", f"the cluster needs {name}", "Leave it on.")
    if bootstraps:
        _keep_on(api, "--enable-bootstrap-token-auth", "`keys.kubelets: bootstrap` needs this")
    if bootstraps and not spec.kube_proxy.enable and planes > 1 and api.turns_off("--anonymous-auth"):
        message = (
            "without kube-proxy's or the kubelet's certificate, a node cannot ask which API server is ready"
        )
        remedy = "Use `hardening: cis`, which leaves only the health endpoints open."
        api.error("--anonymous-auth", message, remedy)
    if spec.cni == "cilium":
        _keep_on(api, "--allow-privileged", "Cilium's pods are privileged")
    kinds = api.items("kubelet-preferred-address-types")
    if kinds and "InternalIP" not in kinds:
        message = (
            "without InternalIP, logs and exec work only if the control planes can resolve each node's name"
        )
        api.warn("--kubelet-preferred-address-types", message, "Put InternalIP first.")
    if api.get("--etcd-prefix") not in (None, "/registry"):
        message = "snapshots are checked, and the Secrets key is rotated, only under /registry"
        api.warn("--etcd-prefix", message, "Remove it, unless the cluster has run with it.")
    log = api.get("--audit-log-path")
    if log not in (None, "", "-") and has_own_unit and not re.fullmatch(r"/var/log/[\w./-]+/[^/]+", log):
        message = "the API server can write only to a folder of its own under /var/log"
        remedy = "Write it like /var/log/kubernetes/audit.log, or add to its unit's ReadWritePaths in Nix."
        api.warn("--audit-log-path", message, remedy)
    for flag, key, given in (
        ("audit-policy-file", "auditPolicy", spec.api_server.audit_policy),
        ("admission-control-config-file", "admission.settings", spec.api_server.admission.settings),
    ):
        if given and flag in api.flags:
            api.warn(f"--{flag}", f"with this, `apiServer.{key}` is ignored", "Keep one of them.")


def _keep_on(program: ProgramSettings, flag: str, reason: str) -> None:
    """Refuse to turn off or remove a flag that kubegen turns on."""
    if flag[2:] in program.flags and not program.turns_on(flag):
        program.error(flag, reason, "Remove it.")


def _authorization(api: ProgramSettings) -> None:
    if "authorization-mode" not in api.flags or api.flags.get("authorization-config"):
        return
    modes = api.items("authorization-mode")
    if not modes or "AlwaysAllow" in modes:
        api.warn("--authorization-mode", "this lets everyone who logs in do anything", "Remove it.")
    elif missing := [mode for mode in ("Node", "RBAC") if mode not in modes]:
        report = api.warn if {"Webhook", "ABAC"} & set(modes) else api.error  # Those may grant rights.
        message = f"kubelets and controllers get their rights from {' and '.join(missing)}"
        report("--authorization-mode", message, "Begin with Node,RBAC.")


def _admission(spec: Spec, api: ProgramSettings) -> None:
    has_built_image = Distribution.of(spec).builds_dns_image and spec.addons.coredns
    for flag in (ENABLE, "admission-control"):
        for index, plugin in enumerate(api.items(flag)):
            at = api.place((f"--{flag}", index))
            if plugin == "AlwaysDeny":
                api.source.error(at, "with AlwaysDeny no node can join", "Remove it.")
            elif plugin == "AlwaysPullImages" and has_built_image:
                message = "AlwaysPullImages would pull CoreDNS's image, which Nix builds and no registry has"
                remedy = "Remove it, or set `addons.coredns: false` and install DNS as a chart."
                api.source.error(at, message, remedy)


def _controllers(programs: dict[str, ProgramSettings], planes: int) -> None:
    manager = programs["kube-controller-manager"]
    reason = "the controllers get their permissions only from these credentials"
    _keep_on(manager, "--use-service-account-credentials", reason)
    for program in (manager, programs["kube-scheduler"]):
        if planes > 1 and (off := program.turns_off("--leader-elect", "leaderElection.leaderElect")):
            program.warn(off, f"{planes} control planes would all act at once", "Remove it.")


def _kind(program: ProgramSettings) -> None:
    for key in ("apiVersion", "kind"):
        if key in program.settings and program.settings[key] is None:
            program.error(key, f"{program.program} cannot read its settings without this", "Remove it.")


def _kubelet(spec: Spec, nodes: list[ListedNode], kubelet: ProgramSettings) -> None:
    if not (kubelet.flags or kubelet.settings or spec.feature_gates):
        return
    name, address = kubelet.given("--address", "address")
    elsewhere = (node for node in nodes if address not in [str(interface.ip) for interface in node.addresses])
    if address not in _EVERY_ADDRESS and (other := next(elsewhere, None)):
        message = f"the API server could not reach the kubelet of {other.name}"
        kubelet.error(name, message, "Remove it, or give each node its own address.")
    if off := kubelet.turns_off("--enable-server", "enableServer"):
        kubelet.warn(off, "logs, exec and metrics will not work", "Remove it.")
    if kubelet.get("--root-dir") not in (None, "/var/lib/kubelet"):
        message = "kubegen keeps, checks and cleans only /var/lib/kubelet"
        kubelet.warn("--root-dir", message, "Mount your folder there, with `kubelet.extraMounts`.")
    if kubelet.flags.get("eviction-hard"):
        message = "this turns off every threshold that it does not name"
        kubelet.warn("--eviction-hard", message, "Use `kubelet.settings.evictionHard`.")
    if (driver := kubelet.get("cgroupDriver")) not in (None, *_DRIVERS):
        message = f"{driver!r} is not a cgroup driver, and containerd follows this setting"
        kubelet.error("cgroupDriver", message, suggest(str(driver), _DRIVERS))
    gate = "RotateKubeletServerCertificate"
    if spec.keys.kubelets == "bootstrap":
        own = kubelet.get(f"featureGates.{gate}")
        if (spec.feature_gates.get(gate) if own is None else own) is False:
            at = ("featureGates", gate) if own is None else kubelet.at(f"featureGates.{gate}")
            kubelet.source.error(at, "`keys.kubelets: bootstrap` needs this", "Remove it.")


def _listeners(inventory: Inventory, programs: dict[str, ProgramSettings]) -> None:
    """Check that no two programs on a node want one port, and that no NodePort can take one."""
    kinds = {_shape(node.settings): node for node in reversed(inventory.nodes)}
    taken: dict[int, str] = {}
    for node in kinds.values():
        sockets = _sockets(inventory, programs, node)
        _clashes(inventory, sockets)
        if node.settings.runs_kubelet:
            taken |= {socket.port: socket.name for socket in sockets if socket.name in _VITAL}
    _node_ports(programs["kube-apiserver"], taken)


def _shape(settings: NodeSettings) -> object:
    """Return a key that is the same for nodes with the same sockets."""
    return settings.role, settings.etcd, id(settings.kubelet), settings.ssh.port, bool(settings.machine)


def _sockets(inventory: Inventory, programs: dict[str, ProgramSettings], node: ListedNode) -> list[Socket]:
    spec, settings = inventory.spec, node.settings
    names = ["api"] if settings.is_control_plane else []
    names += ["etcd-client", "etcd-peer"] if settings.runs_etcd else []
    names += ["kube-router"] if settings.runs_kubelet and spec.runs_kube_router else []
    sockets = [Socket(name, EVERYWHERE, tables.port(name), ()) for name in names]
    if settings.runs_kubelet:
        _, port = Distribution.of(spec).local_api([])
        sockets.append(Socket("api-balancer", "127.0.0.1", port, ()))
    # `ssh.port` may be a router's, which leads to another on the node.
    own_port = settings.machine or not settings.ssh.host
    at = node.origin(inventory.source, "ssh", "port")
    sockets.append(Socket("ssh", EVERYWHERE, (own_port and settings.ssh.port) or 22, at))
    return sockets + ports.sockets(inventory, programs, node)


def _clashes(inventory: Inventory, sockets: list[Socket]) -> None:
    for first, second in combinations(sockets, 2):
        overlap = first.address == second.address or first.is_everywhere or second.is_everywhere
        if first.port == second.port and overlap and first.name != second.name:
            message = f"{first.name} and {second.name} would both listen on port {first.port}"
            inventory.source.error(second.at or first.at, message, "Choose another port.")


def _node_ports(api: ProgramSettings, taken: dict[int, str]) -> None:
    """Warn, and do not refuse, since the cluster works until a Service gets such a port."""
    flag = "--service-node-port-range"
    if not (match := re.fullmatch(r"([0-9]{1,5})-([0-9]{1,5})", api.get(flag) or "")):
        return
    first, last = map(int, match.groups())
    if held := [f"{port} ({what})" for port, what in sorted(taken.items()) if first <= port <= last]:
        message = f"a Service could take a port that the nodes use: {', '.join(held)}"
        remedy = f"Begin the range above {max(taken)}. For ports 80 and 443, use `addons.traefik`."
        api.warn(flag, message, remedy)
