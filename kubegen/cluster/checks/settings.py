"""Has each program's flags and settings judged by the table of its version."""

from dataclasses import replace

from kubegen.cluster import told
from kubegen.cluster.distribution import Distribution
from kubegen.cluster.told import ENABLE, Told
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import KeyPath
from kubegen_node.versions import Version


def check(inventory: Inventory, kubernetes: Version, etcd: Version) -> None:
    spec, source = inventory.spec, inventory.source
    if source.lost("kubernetesVersion") or source.lost("distribution"):
        return
    for name, each in told.of_cluster(inventory).items():
        if name == "etcd":
            _judge(inventory, each, Distribution.of(spec).etcd_version(kubernetes, etcd), is_told=each.flags)
        elif name != "kube-proxy" or spec.kube_proxy.enable:
            is_told = each.flags or each.settings or spec.feature_gates
            _judge(inventory, _hardened(each) if spec.hardening else each, kubernetes, is_told)
    for (node, *_), each in told.kubelets(inventory):
        kubelet = node.settings.kubelet
        if not kubelet.package:
            _judge(inventory, each, kubernetes, each.flags or kubelet.settings)
        elif each.flags or kubelet.settings:
            message = "the version of this kubelet is not known, so its flags and settings are not checked"
            remedy = "The kubelet itself will read them when the host is built."
            source.warn(node.origin(source, "kubelet", "package"), message, remedy)


def _hardened(each: Told) -> Told:
    """The profile turns EventRateLimit on, with the user's settings or else its own."""
    gives_way = {"admission-control", "admission-control-config-file"} & each.flags.keys()
    if each.program != "kube-apiserver" or gives_way or "EventRateLimit" in each.items(told.DISABLE):
        return each
    limits = {
        "apiVersion": "eventratelimit.admission.k8s.io/v1alpha1",
        "kind": "Configuration",
        "limits": [{"type": "Server", "qps": 1, "burst": 1}],
    }
    admission = {"EventRateLimit": limits} | each.settings.get("admission", {})
    flags = each.flags | {ENABLE: (*each.items(ENABLE), "EventRateLimit")}
    return replace(each, flags=flags, settings=each.settings | {"admission": admission})


def _judge(inventory: Inventory, each: Told, version: Version | None, is_told: object) -> None:
    if not is_told:
        return
    # Most inventories need neither these modules nor a table.
    from kubegen.inventory.programs import common, judge, table

    source, is_etcd = inventory.source, each.program == "etcd"
    if (program := table.of(each.program, str(version))) is None:
        at: KeyPath = ("etcd", "version") if is_etcd else ("kubernetesVersion",)
        what = f"{'etcd' if is_etcd else 'Kubernetes'} {version or 'in this distribution'}"
        message = f"flags, settings and feature gates are not checked for {what}"
        source.warn(at, message, f"kubegen has tables for {' and '.join(table.versions(each.program))}.")
        return
    gates = {} if is_etcd else inventory.spec.feature_gates
    for path, message, remedy, stops, names_flag in judge.judge(program, each.flags, each.settings, gates):
        at = ("featureGates", *path[1:]) if path[0] == common.SHARED_GATES else each.place(path)
        # In a list of flags, the key path ends in an index, and so does not name the flag.
        if str(path[0]).startswith("--") and isinstance(at[-1], int) and "extraArgs" in at and not names_flag:
            message = f"{path[0]}: {message}"
        if at not in source.dropped:
            source.error(at, message, remedy, warning=not stops)
