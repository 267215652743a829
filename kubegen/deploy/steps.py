"""Decide what is done to one node, given its state and the change. It does no I/O."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from kubegen.cluster import Node
from kubegen.deploy.actions import Action, Drain, PushKeys, Readmit, Unblock, Uncordon
from kubegen.deploy.options import DeployOptions
from kubegen.deploy.switching import Reboot, Switch, TrialBoot
from kubegen.errors import KubegenError
from kubegen.etcd import joining
from kubegen.health import maintenance
from kubegen.operation import Machine, NodeObjects, Operation, delivery
from kubegen_node.changes import Change
from kubegen_node.trial.rules import OnFailure, TrialOptions
from kubegen_node.versions import minor_version


@dataclass(frozen=True)
class Step:
    node: Node
    actions: tuple[Action, ...] = ()
    restarts_member: bool = False
    change: Change | None = None

    @property
    def idle(self) -> bool:
        return all(action.idle for action in self.actions)

    @property
    def starts_system(self) -> bool:
        return any(action.starts_system for action in self.actions)

    @property
    def drains(self) -> bool:
        return any(isinstance(action, Drain) for action in self.actions)

    @property
    def switching(self) -> Switch | None:
        return next((action for action in self.actions if isinstance(action, Switch)), None)

    @property
    def reboots(self) -> bool:
        by_reboot = self.switching and self.switching.options.by_reboot
        return bool(by_reboot) or any(isinstance(action, Reboot) for action in self.actions)


@dataclass(frozen=True)
class Planner:
    operation: Operation
    objects: NodeObjects
    options: DeployOptions
    blocked: Collection[str] = ()

    def pushing(self, node: Node, files: Mapping[str, bytes], *, deploys: bool = False) -> Step:
        """Return the step that pushes keys. One that `deploys` decides by itself when a cluster begins."""
        join_only = (joining.could_found if deploys else joining.must_not_found)(self.operation, node)
        push = PushKeys(files, delivery.changed(files, self.operation.machines[node.name]), join_only)
        unblock = [Unblock()] if node.name in self.blocked else []
        restarts_member = node.runs_etcd and self.operation.distribution.restarts_etcd(push.changed)
        return Step(node, (*unblock, push), restarts_member)

    def pushing_if_needed(self, node: Node, files: Mapping[str, bytes]) -> Step:
        """Leave out a working node with just these keys. One that does not work may not have loaded them."""
        step, machine = self.pushing(node, files), self.operation.machines[node.name]
        has_just_these = step.idle and machine.keys.keys() <= files.keys()
        return Step(node) if has_just_these and not machine.problems(self.operation.distribution) else step

    def rebooting(self, node: Node) -> Step:
        self._require_remote(node)
        machine = self.operation.machines[node.name]
        trial = TrialOptions(machine.next_boot, True, profile=machine.profile, loader=machine.trial_loader)
        has_way_back = machine.unloaded and trial.loader and self.options.rollback
        action = TrialBoot(trial, machine.program) if has_way_back else Reboot()
        return Step(node, (*self._draining(node, needed=True), action), node.runs_etcd)

    def is_settled(self, node: Node, system: str) -> bool:
        """Return whether it runs and boots this system, and works. An activation starts what has stopped."""
        machine, known = self.operation.machines[node.name], self.objects.get(node.name)
        awaited = node.runs_kubelet and node.settings.kubelet.wait_for_ready
        ready = (known and known.ready) or not awaited or self.operation.cluster.spec.cni == "none"
        works = machine.cas and ready and not machine.problems(self.operation.distribution)
        return bool(works) and machine.system == machine.next_boot == system

    def staying(self, node: Node, files: Mapping[str, bytes], change: Change | None) -> Step:
        pushing = self.pushing(node, files)
        push = () if pushing.idle else pushing.actions
        if self.options.reboot and self.operation.machines[node.name].unloaded:
            rebooting = self.rebooting(node)
            return replace(rebooting, actions=(*push, *rebooting.actions), change=change)
        known = self.objects.get(node.name)
        uncordon = (Uncordon(),) if known and known.drained else ()
        return replace(pushing, actions=(*uncordon, *push), change=change)

    def switching(
        self, node: Node, files: Mapping[str, bytes] | None, change: Change, trial: TrialOptions, program: str
    ) -> Step:
        """Return the step that switches with this kubegen-node. Without `files`, the keys are left alone."""
        machine, known = self.operation.machines[node.name], self.objects.get(node.name)
        if change.inhibitors and self.options.reboot is False:
            message = f"{node.name} can take this system only by a reboot ({change.inhibitors[0]})"
            raise KubegenError(message, "Drop --no-reboot, or skip that node with --except.")
        if by_reboot := bool(change.inhibitors or (self.options.reboot and change.unloaded)):
            self._require_remote(node)
        pushing = self.pushing(node, files, deploys=True) if files else Step(node)
        reason = self._no_way_back(machine, change, pushes=files is not None)
        loader = replace(machine, boot_loader=change.boot_loader).trial_loader
        loader = loader if by_reboot and self.options.rollback else ""
        _require_room_to_boot(node, change.boot_lacks - (0 if loader else change.boot_frees))
        goes_back = self.options.rollback and (loader or machine.system != change.system)
        on_failure = OnFailure.COMMIT if reason else OnFailure.UNDO if goes_back else OnFailure.STAY
        trial = replace(trial, by_reboot=by_reboot, loader=loader, on_failure=on_failure)
        kubelet = machine.facts.get("KUBELET") or (known.version if known else "")
        upgrades = known is not None and minor_version(kubelet) != minor_version(change.facts["KUBELET"])
        # Running containers keep the CPUs and the memory that the old policy gave them.
        reassigns = machine.facts.get("MANAGERS", "") != change.facts.get("MANAGERS", "")
        interrupts = f"{self.operation.distribution.etcd_unit}.service" in (*change.restarts, *change.stops)
        draining = self._draining(node, needed=by_reboot or upgrades or reassigns)
        actions = (*draining, *self._readmitting(node), *pushing.actions, Switch(trial, program, reason))
        restarts_member = pushing.restarts_member or (node.runs_etcd and (by_reboot or interrupts))
        return Step(node, actions, restarts_member, change)

    def _draining(self, node: Node, *, needed: bool) -> list[Action]:
        """Drain where that is `needed`, and also where an earlier run did not finish."""
        if (known := self.objects.get(node.name)) is None:
            return []
        if len(self.objects) == 1:  # Its pods have nowhere else to go.
            return [Uncordon()] if known.drained else []
        return [Drain(resumed=known.drained)] if known.drained or needed else []

    def _readmitting(self, node: Node) -> list[Action]:
        operation, known = self.operation, self.objects.get(node.name)
        lost = joining.lost_member(operation, node.name)
        is_silent = known and not (known.ready and known.boot_id == operation.machines[node.name].boot_id)
        has_old_password = is_silent and operation.distribution.password_secret(node.name)
        return [Readmit(lost)] if lost or has_old_password else []

    def _no_way_back(self, machine: Machine, change: Change, *, pushes: bool) -> str | None:
        operation, name = self.operation, machine.name
        quorum = operation.quorum
        joins = machine.node.runs_etcd and quorum.stands and name not in quorum.voters
        if joins and quorum.joined_by(name).needs(name):
            return "etcd's quorum will depend on it once it has joined"
        if not machine.is_deployed:
            return None
        runs_kubernetes = machine.node.runs_kubelet or machine.node.is_control_plane
        for fact in ("KUBERNETES", "KUBELET") if runs_kubernetes else ():
            if machine.facts[fact] != change.facts[fact]:
                return f"Kubernetes goes from {machine.facts[fact]} to {change.facts[fact]}"
        etcd = machine.facts.get("ETCD") or (machine.etcd and machine.etcd.version)
        if etcd and machine.has_data:
            now, wanted = minor_version(etcd), minor_version(change.facts.get("ETCD", etcd))
            if now != wanted:
                return f"etcd goes from {now} to {wanted}"
        if pushes and machine.epoch and machine.epoch.number != operation.keyring.epoch(name).number:
            return "it gets keys from a later step of a key rotation"
        return None

    def _require_remote(self, node: Node) -> None:
        if node.settings.ssh.local:
            message = f"{node.name} is the machine that runs kubegen, so kubegen cannot reboot it"
            remedy = "Leave it out, and do that yourself: drain it, run `nixos-rebuild boot` and reboot."
            raise KubegenError(f"{message} and carry on", remedy)


def _require_room_to_boot(node: Node, lacking: int) -> None:
    if lacking > 0:
        more = math.ceil(lacking / 2**20)
        message = f"/boot on {node.name} needs {more} MiB more for the new kernel and initrd"
        raise KubegenError(message, maintenance.FREEING_BOOT)
