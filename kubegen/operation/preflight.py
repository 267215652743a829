"""Check the machines before kubegen changes any. A check yields all that it finds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from urllib.parse import urlsplit

from cryptography import x509

from kubegen.cluster import Node
from kubegen.errors import KubegenError, Problem
from kubegen.nix.preview import Preview
from kubegen.operation import access
from kubegen.operation.context import Operation
from kubegen.operation.kubectl import NodeObject, NodeObjects
from kubegen.operation.probe import Facts, Machine, is_core
from kubegen.pki import certificates
from kubegen.pki.store.authority import Authority
from kubegen.support.tables import CONSTANTS
from kubegen_node import versions
from kubegen_node.versions import Skew, Version, minor_version

KUBELET_LAG = CONSTANTS["kubeletLag"]
_CHECK_ADDRESS = "Check the node's address and `ssh.host`. To reuse the machine, "
_RESET = "run `kubegen reset` in that cluster's folder, or wipe it."


def require(*groups: Iterable[Problem]) -> None:
    if problems := [problem for group in groups for problem in group]:
        raise KubegenError.of(dict.fromkeys(problems))


def reachable(operation: Operation, nodes: Sequence[Node]) -> Iterator[Problem]:
    for machine in operation.machines_for(nodes):
        if machine.error:
            remedy = f"{machine.error.remedy}\n    To go on without it, add --except {machine.name}."
            yield Problem(machine.error.message, remedy.strip())
        elif machine.switching:
            yield Problem(f"a switch is still running on {machine.name}", "Let it finish.")
        elif machine.on_trial:
            remedy = "Wait. If that deployment was interrupted, the node finishes by itself within minutes."
            yield Problem(f"{machine.name} is still testing a new system", remedy)


def could_look(operation: Operation) -> Iterator[Problem]:
    """Yield a problem if the members that SSH does not reach may have a quorum among themselves."""
    unseen = [machine.error for machine in operation.members if machine.error]
    is_seen_without = any(machine.etcd for machine in operation.members)
    if not (operation.quorum.stands or is_seen_without) and len(unseen) >= operation.quorum.needed:
        message = f"kubegen could not look at etcd, which may be working: {unseen[0].message}"
        yield Problem(message.rstrip("."), unseen[0].remedy)


def require_identified(operation: Operation, nodes: Sequence[Node]) -> None:
    """Require that these nodes answer, and that no machine is another's. Every rollout begins with this."""
    require(
        reachable(operation, nodes),
        ownership(operation, *operation.machines.values()),
        one_cluster(operation),
        *(same_etcd(operation, machine) for machine in operation.machines_for(nodes)),
    )


def deployed(operation: Operation, nodes: Sequence[Node]) -> Iterator[Problem]:
    for machine in operation.machines_for(nodes):
        if not machine.is_deployed:
            message = f"{machine.name} has not been deployed"
            yield Problem(message, f"Deploy it, or add --except {machine.name}.")


def ownership(operation: Operation, *machines: Machine) -> Iterator[Problem]:
    """Check that each machine is this node of this cluster, or belongs to no cluster."""
    for machine in machines:
        name, facts, keyring = machine.name, machine.facts, operation.keyring
        if machine.epoch and machine.epoch.refuses(own := keyring.epoch(name)):
            message = f"{name} has keys of epoch {machine.epoch.number}, and yours are older or differ"
            remedy = "Somebody has rotated them. Update your checkout and your key store."
            yield Problem(f"{message} ({own.number})", remedy)
        elif has_another_ca(machine, keyring.authority):
            yield Problem(f"{name} belongs to another cluster: it has another CA", _CHECK_ADDRESS + _RESET)
        elif facts and facts["NODE"] != name and machine.cas:
            remedy = _CHECK_ADDRESS + f"first run `kubegen remove {facts['NODE']}`."
            yield Problem(f"the machine that answers for {name} is the node {facts['NODE']}", remedy)
        elif not machine.cas and machine.traces and facts.get("CLUSTER") != operation.cluster.name:
            message = f"{name} belongs to another cluster: it has {machine.traces[0]}, and none of our keys"
            yield Problem(message, _CHECK_ADDRESS + _RESET)


def has_another_ca(machine: Machine, authority: Authority) -> bool:
    return any(not trusts(pem, authority.ever_trusted(ca)) for ca, pem in machine.cas.items())


def one_cluster(operation: Operation) -> Iterator[Problem]:
    if split := operation.quorum.split:
        stop = f"systemctl stop {operation.distribution.etcd_unit}"
        yield Problem(
            f"the members are {len(split)} separate clusters: {'; '.join(map(', '.join, split))}",
            f"Choose the one whose data to keep, and run `{stop}` on the others' nodes. "
            "Then run `kubegen remove NODE` for each of those, render and deploy.",
        )


def same_etcd(operation: Operation, machine: Machine) -> Iterator[Problem]:
    if operation.quorum.excludes(machine) and not operation.quorum.split:
        message = f"{machine.name} holds etcd data from before a restore or its removal"
        yield Problem(message, f"Run `kubegen remove {machine.name}`, then render and deploy it again.")


def same_ranges(operation: Operation, machine: Machine, node_object: NodeObject | None) -> Iterator[Problem]:
    network, running = operation.cluster.network, machine.running_facts
    own = node_object and not operation.distribution.assigns_pod_ranges and _listed(node_object.pod_ranges)
    for what, now, wanted in (
        ("pod ranges", running.get("PODS"), _listed(network.pods)),
        ("service ranges", running.get("SERVICES"), _listed(network.services)),
        ("domain", running.get("DOMAIN"), network.domain),
        ("own pod ranges", own, _listed(machine.node.pod_ranges)),
    ):
        if now and now != wanted:
            remedy = "Restore the inventory and the lock that it was deployed from."
            yield Problem(f"{machine.name} runs with the {what} {now}, not {wanted}", remedy)


def same_network(operation: Operation, machine: Machine) -> Iterator[Problem]:
    # A render with `cni: none` between two others need not have been deployed.
    now, wanted = machine.running_facts.get("CNI", "none"), operation.cluster.spec.cni
    if now != wanted and "none" not in (now, wanted):
        message = f"the pods on {machine.name} would lose their network between {now} and {wanted}"
        yield Problem(message, "Deploy `cni: none` first, and reboot every node after the change.")


def free_ranges(operation: Operation, objects: NodeObjects) -> Iterator[Problem]:
    # Two branches may each have given one range away.
    holders = {own: name for name, node_object in objects.items() for own in node_object.pod_ranges}
    for node in operation.cluster.nodes:
        for own in map(str, node.pod_ranges):
            if (other := holders.get(own, node.name)) != node.name:
                remedy = f"Merge the branch that has it, with `kubegen merge`; or `kubegen remove {other}`."
                yield Problem(f"{node.name}'s pod range {own} is in use by the Node {other}", remedy)


def same_members(operation: Operation, nodes: Sequence[Node]) -> Iterator[Problem]:
    # The lock may have been told to forget a member that did join. The others would then shut it out.
    wanted = {node.name: str(node.address) for node in operation.cluster.etcd_members}
    for member in operation.quorum.members if any(map(is_core, nodes)) else ():
        name, hosts = member.name, {urlsplit(url).hostname for url in member.peer_urls}
        remedy = f"Put it back, or take it out of etcd first with `kubegen remove {name}`."
        if name and name not in wanted:
            yield Problem(f"{name} is a member of etcd, and would be dropped", remedy)
        elif name and hosts and wanted[name] not in hosts:
            yield Problem(f"{name} has joined etcd at {min(map(str, hosts))}, not at {wanted[name]}", remedy)


def deployable(operation: Operation, node: Node, preview: Preview) -> Iterator[Problem]:
    if preview.placeholder:
        yield placeholder(node)
    elif preview.facts.get("NODE") != node.name:
        remedy = "Import the module that `kubegen render` named in that host, or set `flakeAttr`."
        yield Problem(f"the host {node.flake_attr} does not take the role of {node.name}", remedy)
    elif problem := access.lockout(operation.host(node), operation.machines[node.name], preview.login):
        yield problem


def placeholder(node: Node) -> Problem:
    remedy = f"Run `kubegen hardware {node.name}`, or write the machine's own configuration there."
    return Problem(f"hosts/{node.name}/configuration.nix is still the placeholder", remedy)


def skew(operation: Operation, facts_of: Mapping[str, Facts], objects: NodeObjects) -> Iterator[Problem]:
    """Check Kubernetes' version skew policy, for the cluster as it is and as this deployment leaves it."""
    cluster = operation.cluster
    deployed = [node.name for node in cluster.control_planes if node.name in facts_of]
    coming = filter(None, (minor_version(facts_of[name]["KUBERNETES"]) for name in deployed))
    wanted = min(coming, default=cluster.version)

    def running(name: str, fact: str) -> Version | None:
        machine, node_object = operation.machines.get(name), objects.get(name)
        facts = machine.running_facts if machine else {}
        return minor_version(facts.get(fact) or (node_object.version if node_object else ""))

    servers = {node.name: v for node in cluster.control_planes if (v := running(node.name, "KUBERNETES"))}
    for name, now in servers.items() if deployed else ():
        if (fault := versions.skew(now, wanted)) is Skew.DOWNGRADE:
            yield Problem(f"{name} runs Kubernetes {now}, and cannot go back to {wanted}", f"Keep {now}.")
        elif fault:
            remedy = f"Deploy {now.next} to every node first."
            yield Problem(f"{name} runs Kubernetes {now}: {wanted} would skip a minor version", remedy)

    after = servers | dict.fromkeys(deployed, wanted)
    for node in (node for node in cluster.nodes if node.runs_kubelet and after):
        chosen = node.name in facts_of
        kubelet = minor_version(facts_of[node.name]["KUBELET"]) if chosen else running(node.name, "KUBELET")
        older = [name for name, version in after.items() if kubelet and version < kubelet]
        if older and chosen and not node.is_control_plane:
            message = f"the kubelet of {node.name} would be {kubelet}, newer than the API server"
            yield Problem(f"{message} on {older[0]}", "Deploy every control plane first.")
        elif kubelet and deployed and kubelet.minor < wanted.minor - KUBELET_LAG:
            message = f"the kubelet of {node.name} is {kubelet}, too old for an API server of {wanted}"
            yield Problem(message, "Upgrade that node first.")

    etcd = cluster.etcd_version
    is_chosen = facts_of.keys() & operation.quorum.voters and not operation.distribution.embeds_etcd
    for machine in operation.machines.values() if is_chosen else ():
        now_etcd = machine.etcd and minor_version(machine.etcd.version)
        if now_etcd and versions.skew(now_etcd, etcd):
            message = f"{machine.name} runs etcd {now_etcd}, which cannot be followed by {etcd}"
            yield Problem(message, "Raise `etcd.version` by one minor version at a time.")


def trusts(bundle: bytes, cas: Iterable[x509.Certificate]) -> bool:
    """Return whether the bundle has one of these CAs. It compares keys, which an extension keeps."""
    try:
        with certificates.allow_any_serial():
            keys = [certificate.public_key() for certificate in x509.load_pem_x509_certificates(bundle)]
        return any(ca.public_key() in keys for ca in cas)
    except ValueError:
        return True  # A damaged file is nobody's, and a push fixes it.


def _listed(ranges: Iterable[object]) -> str:
    return ",".join(map(str, ranges))
