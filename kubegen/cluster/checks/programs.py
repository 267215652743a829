"""Check each program's flags and settings against the table of its version."""

from dataclasses import replace

from kubegen.cluster import program_settings
from kubegen.cluster.distribution import Distribution
from kubegen.cluster.program_settings import ENABLE, ProgramSettings
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import KeyPath
from kubegen.inventory.sections.spec import Spec
from kubegen_node.versions import Version


def check(inventory: Inventory, kubernetes: Version, etcd: Version) -> None:
    spec, source = inventory.spec, inventory.source
    if source.lost("kubernetesVersion") or source.lost("distribution"):
        return
    for name, given in program_settings.of_cluster(inventory).items():
        runs = name != "kube-proxy" or spec.kube_proxy.enable
        if name == "etcd" and given.flags:
            _check(spec, given, Distribution.of(spec).etcd_version(kubernetes, etcd))
        elif name != "etcd" and runs and (given.flags or given.settings or spec.feature_gates):
            _check(spec, _hardened(given) if spec.hardening else given, kubernetes)
    for (node, *_), given in program_settings.kubelets(inventory):
        kubelet = node.settings.kubelet
        if not (given.flags or kubelet.settings):
            continue
        if not kubelet.package:
            _check(spec, given, kubernetes)
        else:
            message = "the version of this kubelet is not known, so its flags and settings are not checked"
            remedy = "The kubelet itself will read them when the host is built."
            source.warn(node.origin(source, "kubelet", "package"), message, remedy)


def _hardened(given: ProgramSettings) -> ProgramSettings:
    """Add EventRateLimit as the CIS profile does, with the user's settings or else stand-ins."""
    gives_way = {"admission-control", "admission-control-config-file"} & given.flags.keys()
    is_off = "EventRateLimit" in given.items(program_settings.DISABLE)
    if given.program != "kube-apiserver" or gives_way or is_off:
        return given
    kind = {"apiVersion": "eventratelimit.admission.k8s.io/v1alpha1", "kind": "Configuration"}
    limits = kind | {"limits": [{"type": "Server", "qps": 1, "burst": 1}]}
    admission = {"EventRateLimit": limits} | given.settings.get("admission", {})
    flags = given.flags | {ENABLE: (*given.items(ENABLE), "EventRateLimit")}
    return replace(given, flags=flags, settings=given.settings | {"admission": admission})


def _check(spec: Spec, given: ProgramSettings, version: Version | None) -> None:
    # Most inventories need neither these modules nor a table.
    from kubegen.inventory.programs import checking, common, table

    source, is_etcd = given.source, given.program == "etcd"
    if (program := table.of(given.program, str(version))) is None:
        at: KeyPath = ("etcd", "version") if is_etcd else ("kubernetesVersion",)
        what = f"{'etcd' if is_etcd else 'Kubernetes'} {version or 'in this distribution'}"
        message = f"flags, settings and feature gates are not checked for {what}"
        source.warn(at, message, f"kubegen has tables for {' and '.join(table.versions(given.program))}.")
        return
    gates = {} if is_etcd else spec.feature_gates
    findings = checking.check(program, given.flags, given.settings, gates)
    for path, message, remedy, stops, names_flag in findings:
        at = ("featureGates", *path[1:]) if path[0] == common.SHARED_GATES else given.place(path)
        # In a list of flags, the key path ends in an index, and so does not name the flag.
        if str(path[0]).startswith("--") and isinstance(at[-1], int) and "extraArgs" in at and not names_flag:
            message = f"{path[0]}: {message}"
        if at not in source.dropped:
            source.error(at, message, remedy, warning=not stops)
