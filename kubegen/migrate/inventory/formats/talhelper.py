"""Read talhelper's talconfig.yaml, and leave its patches to `talos`."""

from kubegen.migrate.inventory import advice, finishing, nodes
from kubegen.migrate.inventory.draft import Draft, Node
from kubegen.migrate.inventory.formats import talos
from kubegen.migrate.inventory.formats.talos import Machine
from kubegen.migrate.inventory.values import Value

_NOTES = advice.table("talhelper")["notes"]


def claims(document: Value) -> bool:
    has_own_key = not {"nodes", "endpoint", "talosVersion"}.isdisjoint(document.entries)
    return "clusterName" in document.entries and has_own_key and not document["apiVersion"]


def fill(draft: Draft, documents: list[Value]) -> None:
    config, *others = documents
    if others:
        raise others[0].error("a second cluster starts here", "Import one cluster at a time.")
    listed = config["nodes"].records("nodes")

    talos.assume_defaults(draft)
    draft.carry("name", config["clusterName"])
    draft.version(config["kubernetesVersion"])
    talos.endpoint(draft, config["endpoint"])
    draft.carry("network.domain", config["domain"])
    draft.ranges("network.pods", config["clusterPodNets"])
    draft.ranges("network.services", config["clusterSvcNets"])
    draft.extend("apiServer.extraSANs", config["additionalApiServerCertSans"].items)
    is_open = [config[f"allowSchedulingOn{word}"].is_on() for word in ("Masters", "ControlPlanes")]

    patches = talos.Patches(draft)
    machines = [_machine(draft, config, entry, patches, is_open=any(is_open)) for entry in listed]
    for machine in machines:
        machine.settle(draft.families)
    if any(machine.node.below("machine") for machine in machines):
        draft.notes.append(_NOTES["install"])

    named = [machine.pod_network for machine in machines if machine.pod_network]
    is_flannel = (named[-1] if named else config["cniConfig.name"].use()) in ("", "flannel")
    finishing.keep_pod_network(draft, "Talos' flannel" if is_flannel else "")
    draft.notes += [_NOTES["encrypted"], _NOTES["kubeprism"]]


def _machine(draft: Draft, config: Value, entry: Value, patches: talos.Patches, *, is_open: bool) -> Machine:
    draft.nodes.append(node := Node(entry))
    is_control_plane = entry["controlPlane"].is_on()
    group = config["controlPlane" if is_control_plane else "worker"]

    def given(key: str) -> Value:
        if entry[key]:
            group[key].mark_replaced()
        return entry[key] or group[key]

    if is_control_plane:
        node.put("role", "control-plane")
        node.put("schedulable", is_open)
    if not entry["ignoreHostname"].is_on():
        nodes.set_name(draft, node, entry["hostname"], was_short=True)
    nodes.set_system(node, given("machineSpec")["arch"])
    machine = Machine(draft, node, entry["ipAddress"])
    machine.install(entry["installDisk"], entry["installDiskSelector"])
    machine.network(given("networkInterfaces"), given("nameservers"))
    machine.labels_and_taints(given("nodeLabels"), given("nodeTaints"))
    machine.modules(given("kernelModules"))
    shared = [] if entry["overridePatches"].is_on() else group["patches"].items
    for written in (*shared, *entry["patches"].items, *config["patches"].items):
        for patch in patches.of(written):
            machine.patch(patch)
    return machine
