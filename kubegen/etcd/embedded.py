"""Restore an embedded etcd, through the program around it."""

from pathlib import Path

from kubegen.errors import KubegenError
from kubegen.operation import Machine, Operation, is_core, preflight, probe_all
from kubegen.ssh.host import Host, script
from kubegen.support.waiting import parallel_map


def restore(operation: Operation, file: Path, members: list[Machine], suffix: str, timeout: float) -> None:
    # At no point can two clusters run: a member without data only ever joins.
    log, text = operation.log, script("embedded")
    first, *others = hosts = [operation.host(machine.node) for machine in members]
    log(f"{first.name}: copying the snapshot")
    first.run(text, "stage", stdin=file, timeout=None)
    log("Stopping the servers")
    parallel_map(lambda host: host.run(text, "stop"), hosts)
    for host in hosts:
        if place := host.run(text, "aside", suffix).decode().strip():
            log(f"{host.name}: its old data are in {place}")
    log(f"{first.name}: restoring")
    first.run(text, "reset", f"{timeout:.0f}", timeout=None)
    _start(operation, first, timeout)
    # The snapshot may know a node by the password of an earlier machine. Each gives its own again.
    nodes = (node.name for node in operation.cluster.nodes if node.name != first.name)
    if secrets := list(filter(None, map(operation.distribution.password_secret, nodes))):
        flags = ("--namespace=kube-system", "--ignore-not-found")
        first.call("kubegen-kubectl", "delete", "secret", *flags, *secrets)
    for host in others:
        _start(operation, host, timeout)
    _restart_agents(operation)


def _start(operation: Operation, host: Host, timeout: float) -> None:
    operation.log(f"{host.name}: starting, and waiting until it is healthy")
    host.run(script("embedded"), "start")
    operation.wait_for(host.node, timeout)


def _restart_agents(operation: Operation) -> None:
    """Restart the agents, which would see no change until the revision has caught up. Their pods go on."""
    unit = operation.distribution.etcd_unit

    def restart(machine: Machine) -> None:
        try:
            preflight.require(filter(None, [machine.error]), preflight.ownership(operation, machine))
            if machine.facts:
                operation.host(machine.node).call("systemctl", "try-restart", unit)
                operation.log(f"{machine.name}: restarted {unit}")
        except KubegenError as error:
            operation.log(f"warning: {error.message}. Restart {unit} on {machine.name} yourself.")

    agents = (node for node in operation.cluster.nodes if not is_core(node))
    parallel_map(restart, probe_all(operation.cluster, (), agents).values())
