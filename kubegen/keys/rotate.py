"""Replace CAs and shared keys on a running cluster: trust both, use the new, drop the old.

The store records the step before any node hears of it, and moves on only when every node has been seen to
have completed it. Every action can be repeated, so the same command resumes after any interruption.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from kubegen.deploy import ordering, steps
from kubegen.deploy.options import DeployOptions
from kubegen.deploy.rollout import Rollout
from kubegen.errors import SEE_STATUS, KubegenError
from kubegen.etcd import snapshot
from kubegen.keys import recover, rotation_checks
from kubegen.operation import Confirm, Log, Operation, begin, delivery, preflight, probe_all
from kubegen.pki import catalogue, deliveries
from kubegen.pki.catalogue import SECRETS, SERVICE_ACCOUNT, WIREGUARD
from kubegen.pki.generations import Generations, Step
from kubegen.pki.issuing import Keyring
from kubegen.pki.store.authority import Authority
from kubegen.pki.store.directory import Owner
from kubegen.project import Project, job
from kubegen.support import files

_STEPS: dict[Step, str] = {
    "trust": "every node trusts the old and the new keys",
    "use": "every node uses the new keys",
    "drop": "no node trusts the old keys",
}


def rotate(project: Project, options: DeployOptions, confirm: Confirm, log: Log) -> None:
    """Rotate the keys that `options` names, or all. `confirm` may raise, to stop at the preview."""
    cluster, chosen = project.current(), options.names
    cluster.distribution.require(cluster, "keys rotate")
    if not chosen and project.has_lost_keys():  # Whoever names some keys never gets all replaced.
        _recover(project, options, confirm, log)
        confirm, chosen = lambda: None, ()
    keyring = project.keys()
    with begin(keyring, cluster.nodes, log) as operation:
        authority = _starting(keyring, chosen)
        _check(operation, authority.generations, options)
        log("\n".join(_preview(authority.generations, resumed=authority is keyring.authority)))
        confirm()
        if options.snapshot and authority is not keyring.authority:
            snapshot.take_before(operation, "rotating")
        while (step := authority.generations.step) is not None:
            log(f"Step {step}: {_STEPS[step]}")
            operation.locks.require()
            keyring = _commit(project, keyring, authority)
            operation = _deliver(replace(operation, keyring=keyring), options)
            rotation_checks.complete(operation, step, options.timeout)
            authority = keyring.authority.at(keyring.authority.generations.advance())
        operation.locks.require()
        _commit(project, keyring, authority)
    log("Rotated. Commit the changes, back the keys up, and get a new kubeconfig with `kubegen kubeconfig`.")


def _starting(keyring: Keyring, chosen: Sequence[str]) -> Authority:
    authority = keyring.authority
    if authority.generations.step is None:
        if WIREGUARD in chosen and not keyring.cluster.spec.runs_wireguard:
            raise KubegenError("this cluster has no WireGuard keys of kubegen's", "Name other keys.")
        return authority.begin_rotation(chosen or authority.rotatable, keyring.cluster.spec.keys, keyring.now)
    if chosen and set(chosen) != authority.generations.new.keys():
        message = f"a rotation of {', '.join(authority.generations.new)} is under way"
        raise KubegenError(message, "Finish it first, with `kubegen keys rotate` alone.")
    return authority


def _check(operation: Operation, state: Generations, options: DeployOptions) -> None:
    # A node that is left out would be locked out for good.
    for machine in operation.machines.values():
        if machine.error:
            remedy = "Every node must take part. Bring it back, or run `kubegen remove NODE`."
            raise KubegenError(machine.error.message, remedy)
        if not machine.facts:
            raise KubegenError(f"{machine.name} has not been deployed", "Deploy it, or take it out.")
    preflight.require(preflight.ownership(operation, *operation.machines.values()))
    starting = operation.keyring.authority.generations.step is None
    if starting and not operation.quorum.stands:
        remedy = f"{SEE_STATUS} Expired certificates need `kubegen keys renew` and a push."
        raise KubegenError("etcd has no quorum, so a rotation could not finish", remedy)
    if starting and "etcd-ca" in state.new:
        for node in operation.cluster.etcd_members:
            ordering.require_quorum(operation.quorum, steps.Step(node, restarts_member=True), options)


def _preview(state: Generations, *, resumed: bool) -> Iterator[str]:
    yield f"{'Resuming the rotation of' if resumed else 'Rotating'} {', '.join(state.new)}:"
    actions = {
        "trust": {"kubernetes-ca": "pods get the new CA"},
        "use": {
            **dict.fromkeys(catalogue.UPSTREAM.cas, "certificates are reissued"),
            SERVICE_ACCOUNT: "pods get new tokens",
            SECRETS: "every Secret is rewritten",
            WIREGUARD: "pod traffic moves to the new keys",
        },
        "drop": {
            "kubernetes-ca": "old kubeconfigs stop working",
            SERVICE_ACCOUNT: "tokens that were copied out of the cluster stop working",
        },
    }
    for number, (step, aim) in enumerate(_STEPS.items(), 1):
        effects = dict.fromkeys(effect for key, effect in actions[step].items() if key in state.new)
        yield f"{number}. {'; '.join([aim, *effects])}{' (next)' if resumed and step == state.step else ''}"
    yield "At each step, services with new keys restart: control planes one by one, workers in batches."


def _commit(project: Project, keyring: Keyring, authority: Authority) -> Keyring:
    """Record the step, and have a render bring the leaves, the lock and the ciphertexts in line."""
    with files.locked(keyring.store.root), keyring.store.batch():
        keyring.store.keep(authority, keyring.authority)
    job.render(project)
    return project.keys()


def _deliver(operation: Operation, options: DeployOptions) -> Operation:
    nodes, keyring = operation.cluster.nodes, operation.keyring
    operation = replace(operation, machines=probe_all(operation.cluster, nodes))
    preflight.require(preflight.reachable(operation, nodes))
    planner = steps.Planner(operation, operation.node_objects(), options)
    contents = {node.name: keyring.node_files(node) for node in nodes}
    pushes = [planner.pushing(node, contents[node.name]) for node in nodes]
    # A killed run may have left a node in the middle of its restarts.
    for step in pushes if operation.quorum.stands else ():
        if step.idle:
            operation.host(step.node).call("kubegen-keys", "load")
            operation.wait_for(step.node, options.timeout)
    operation = operation.refreshed()
    Rollout.ordered(replace(planner, operation=operation), pushes).run()

    operation = replace(operation, machines=probe_all(operation.cluster, nodes))
    for name, files_of_node in contents.items():
        if behind := delivery.changed(files_of_node, operation.machines[name]):
            raise KubegenError(f"{name} does not have its new {min(behind)}", "Run this again.")
    return operation


def _recover(project: Project, options: DeployOptions, confirm: Confirm, log: Log) -> None:
    cluster, lock, now = project.cluster(), project.lock(), datetime.now(UTC)
    assert lock and lock.id
    store = project.store(lock.id)
    held = recover.collect(cluster)
    authority = recover.authority(cluster, lock, held, now)
    log(f"There are no keys in {store}. If they are only elsewhere, stop here and name them with --keys.")
    log("The Secrets key is recovered from the nodes. The CAs are replaced with new ones.")
    log("\n".join(_preview(authority.generations, resumed=False)))
    log("Pods in kube-system restart. Restart any other that talks to the API: it knows only the old CA.")
    if len(cluster.etcd_members) < 3 and not options.allow_downtime:
        raise KubegenError("this restarts etcd members that the quorum needs", "Add --allow-downtime.")
    confirm()
    files.make_folder(store.root, private=True)
    with files.locked(store.root), store.batch():
        store.claim(Owner(lock.id, cluster.name))
        store.write({f"hosts/{node}/{path}": data for node in held for path, data in held[node].items()})
        deliveries.assume_delivered(store, held)
        store.create_authority(authority.files)
