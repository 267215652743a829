"""Refuses settings that the programs accept, but that would cut the cluster off from itself."""

import re

from kubegen.cluster import told
from kubegen.cluster.distribution import Distribution
from kubegen.cluster.told import ENABLE, Told
from kubegen.inventory.levels import ListedNode
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import Source, suggest

_EVERY_ADDRESS = (None, "", "0.0.0.0", "::")
_NEEDED_APIS = (
    *("api/all", "api/ga", "api/v1", "v1", "apps/v1"),
    *(f"{group}.k8s.io/v1" for group in ("authentication", "authorization", "coordination", "discovery")),
    "rbac.authorization.k8s.io/v1",
)
_DRIVERS = ("systemd", "cgroupfs")


def check(inventory: Inventory) -> None:
    programs = told.of_cluster(inventory)
    planes = sum(node.settings.is_control_plane for node in inventory.nodes)
    _api_server(inventory, programs["kube-apiserver"], planes)
    _authorization(inventory.source, programs["kube-apiserver"])
    _admission(inventory, programs["kube-apiserver"])
    _controllers(inventory.source, programs, planes)
    for name in ("kube-proxy", "kube-scheduler"):
        _kind(inventory.source, programs[name])
    for nodes, kubelet in told.kubelets(inventory):
        _kind(inventory.source, kubelet)
        _kubelet(inventory, nodes, kubelet)


def _api_server(inventory: Inventory, api: Told, planes: int) -> None:
    spec, source = inventory.spec, inventory.source
    if api.given("--bind-address")[1] not in _EVERY_ADDRESS and not Distribution.of(spec).embeds_etcd:
        message = "the API server must answer both on the loopback address and on the node's"
        source.error(api.at("--bind-address"), message, "Remove it.")
    turned = dict(item.partition("=")[::2] for item in api.items("runtime-config"))
    for name in (name for name in _NEEDED_APIS if turned.get(name) == "false"):
        if not (name in ("api/all", "api/ga") and "true" in turned.values()):
            source.error(api.at("--runtime-config"), f"the cluster needs {name}", "Leave it on.")
    bootstraps = spec.keys.kubelets == "bootstrap"
    if (
        bootstraps
        and "enable-bootstrap-token-auth" in api.flags
        and not api.turns_on("--enable-bootstrap-token-auth")
    ):
        source.error(
            api.at("--enable-bootstrap-token-auth"), "`keys.kubelets: bootstrap` needs this", "Remove it."
        )
    if (
        bootstraps
        and not spec.kube_proxy.enable
        and planes > 1
        and (off := api.turns_off("--anonymous-auth"))
    ):
        message = (
            "without kube-proxy's or the kubelet's certificate, a node cannot ask which API server is ready"
        )
        source.error(
            api.at(off), message, "Use `hardening: cis`, which leaves only the health endpoints open."
        )
    if spec.cni == "cilium" and "allow-privileged" in api.flags and not api.turns_on("--allow-privileged"):
        source.error(api.at("--allow-privileged"), "Cilium's pods are privileged", "Remove it.")
    kinds = api.items("kubelet-preferred-address-types")
    if kinds and "InternalIP" not in kinds:
        message = (
            "without InternalIP, logs and exec work only if the control planes can resolve each node's name"
        )
        source.warn(api.at("--kubelet-preferred-address-types"), message, "Put InternalIP first.")
    if api.given("--etcd-prefix")[1] not in (None, "/registry"):
        message = "snapshots are checked, and the Secrets key is rotated, only under /registry"
        source.warn(api.at("--etcd-prefix"), message, "Remove it, unless the cluster has run with it.")
    log = api.given("--audit-log-path")[1]
    if (
        log not in (None, "", "-")
        and not Distribution.of(spec).embeds_etcd
        and not re.fullmatch(r"/var/log/[\w./-]+/[^/]+", log)
    ):
        message = "the API server can write only to a folder of its own under /var/log"
        remedy = "Write it like /var/log/kubernetes/audit.log, or add to its unit's ReadWritePaths in Nix."
        source.warn(api.at("--audit-log-path"), message, remedy)
    for flag, key, given in (
        ("audit-policy-file", "auditPolicy", spec.api_server.audit_policy),
        ("admission-control-config-file", "admission.settings", spec.api_server.admission.settings),
    ):
        if given and flag in api.flags:
            source.warn(api.at(f"--{flag}"), f"with this, `apiServer.{key}` is ignored", "Keep one of them.")


def _authorization(source: Source, api: Told) -> None:
    if "authorization-mode" not in api.flags or api.flags.get("authorization-config"):
        return
    at, modes = api.at("--authorization-mode"), api.items("authorization-mode")
    if not modes or "AlwaysAllow" in modes:
        source.warn(at, "this lets everyone who logs in do anything", "Remove it.")
    elif missing := [mode for mode in ("Node", "RBAC") if mode not in modes]:
        others_may_grant = bool({"Webhook", "ABAC"} & set(modes))
        message = f"kubelets and controllers get their rights from {' and '.join(missing)}"
        source.error(at, message, "Begin with Node,RBAC.", warning=others_may_grant)


def _admission(inventory: Inventory, api: Told) -> None:
    spec, source = inventory.spec, inventory.source
    for flag in (ENABLE, "admission-control"):
        for index, plugin in enumerate(api.items(flag)):
            at = api.place((f"--{flag}", index))
            if plugin == "AlwaysDeny":
                source.error(at, "with AlwaysDeny no node can join", "Remove it.")
            elif (
                plugin == "AlwaysPullImages"
                and Distribution.of(spec).builds_dns_image
                and spec.addons.coredns
            ):
                message = "AlwaysPullImages would pull CoreDNS's image, which Nix builds and no registry has"
                remedy = "Remove it, or set `addons.coredns: false` and install DNS as a chart."
                source.error(at, message, remedy)


def _controllers(source: Source, programs: dict[str, Told], planes: int) -> None:
    manager, flag = programs["kube-controller-manager"], "--use-service-account-credentials"
    if flag[2:] in manager.flags and not manager.turns_on(flag):
        source.error(
            manager.at(flag),
            "the controllers get their permissions only from these credentials",
            "Remove it.",
        )
    for each in (manager, programs["kube-scheduler"]):
        if planes > 1 and (off := each.turns_off("--leader-elect", "leaderElection.leaderElect")):
            source.warn(each.at(off), f"{planes} control planes would all act at once", "Remove it.")


def _kind(source: Source, each: Told) -> None:
    for key in ("apiVersion", "kind"):
        if each.settings.get(key, "kept") is None:
            source.error(each.at(key), f"{each.program} cannot read its settings without this", "Remove it.")


def _kubelet(inventory: Inventory, nodes: list[ListedNode], kubelet: Told) -> None:
    spec, source = inventory.spec, inventory.source
    if not (kubelet.flags or kubelet.settings or spec.feature_gates):
        return
    name, address = kubelet.given("--address", "address")
    elsewhere = (node for node in nodes if address not in [str(each.ip) for each in node.addresses])
    if address not in _EVERY_ADDRESS and (other := next(elsewhere, None)):
        message = f"the API server could not reach the kubelet of {other.name}"
        source.error(kubelet.at(name), message, "Remove it, or give each node its own address.")
    if off := kubelet.turns_off("--enable-server", "enableServer"):
        source.warn(kubelet.at(off), "logs, exec and metrics will not work", "Remove it.")
    if kubelet.given("--root-dir")[1] not in (None, "/var/lib/kubelet"):
        message = "kubegen keeps, checks and cleans only /var/lib/kubelet"
        source.warn(kubelet.at("--root-dir"), message, "Mount your folder there, with `kubelet.extraMounts`.")
    if kubelet.flags.get("eviction-hard"):
        message = "this turns off every threshold that it does not name"
        source.warn(kubelet.at("--eviction-hard"), message, "Use `kubelet.settings.evictionHard`.")
    if (driver := kubelet.given("cgroupDriver")[1]) not in (None, *_DRIVERS):
        message = f"{driver!r} is not a cgroup driver, and containerd follows this setting"
        source.error(kubelet.at("cgroupDriver"), message, suggest(str(driver), _DRIVERS))
    gate = "RotateKubeletServerCertificate"
    if spec.keys.kubelets == "bootstrap":
        own = kubelet.given(f"featureGates.{gate}")[1]
        if (spec.feature_gates.get(gate) if own is None else own) is False:
            at = ("featureGates", gate) if own is None else kubelet.at(f"featureGates.{gate}")
            source.error(at, "`keys.kubelets: bootstrap` needs this", "Remove it.")
