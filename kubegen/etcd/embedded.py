"""Snapshots and restores of an embedded etcd, which the program around it carries out."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO

from kubegen.errors import KubegenError
from kubegen.operation import preflight
from kubegen.operation.context import Operation
from kubegen.operation.probe import Machine, is_core, probe_all
from kubegen.ssh.host import Host, script
from kubegen.support.waiting import parallel_map


def take(host: Host, into: IO[bytes]) -> None:
    host.run(script("embedded"), "print", into=into, timeout=None)


def restore(
    operation: Operation, file: Path, members: Sequence[Machine], suffix: str, timeout: float
) -> None:
    """At no point can two clusters run: a member without data only ever joins."""
    say, text = operation.say, script("embedded")
    first, *others = hosts = [operation.host(machine.node) for machine in members]
    say(f"{first.name}: copying the snapshot")
    first.run(text, "stage", stdin=file, timeout=None)
    say("Stopping the servers")
    parallel_map(lambda host: host.run(text, "stop"), hosts)
    for host in hosts:
        if place := host.run(text, "aside", suffix).decode().strip():
            say(f"{host.name}: its old data are in {place}")
    say(f"{first.name}: restoring")
    first.run(text, "reset", f"{timeout:.0f}", timeout=None)
    _start(operation, first, timeout)
    # The snapshot may know a node by the password of an earlier machine. Each gives its own again.
    nodes = (node.name for node in operation.cluster.nodes if node.name != first.name)
    if secrets := list(filter(None, map(operation.distribution.password_secret, nodes))):
        first.call(
            "kubegen-kubectl", "delete", "secret", "--namespace=kube-system", "--ignore-not-found", *secrets
        )
    for host in others:
        _start(operation, host, timeout)
    _restart_agents(operation)


def _start(operation: Operation, host: Host, timeout: float) -> None:
    operation.say(f"{host.name}: starting, and waiting until it is healthy")
    host.run(script("embedded"), "start")
    operation.wait_for(host.node, timeout)


def _restart_agents(operation: Operation) -> None:
    """The revision has gone back, so they would see no change until it has caught up. Their pods go on."""
    unit = operation.distribution.etcd_unit

    def restart(machine: Machine) -> None:
        try:
            preflight.require(filter(None, [machine.error]), preflight.ours(operation, machine))
            if machine.facts:
                operation.host(machine.node).call("systemctl", "try-restart", unit)
                operation.say(f"{machine.name}: restarted {unit}")
        except KubegenError as error:
            operation.say(f"warning: {error.message}. Restart {unit} on {machine.name} yourself.")

    agents = (node for node in operation.cluster.nodes if not is_core(node))
    parallel_map(restart, probe_all(operation.cluster, (), agents).values())
