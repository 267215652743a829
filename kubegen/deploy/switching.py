"""Define the actions that start a system: a switch, which is a trial first, and a reboot."""

from contextlib import suppress
from dataclasses import dataclass, replace

from kubegen.deploy.actions import Action, Target
from kubegen.deploy.trial import Trial
from kubegen.errors import KubegenError, Problem
from kubegen.operation.probe import probe
from kubegen_node.trial.rules import OnFailure, Phase, TrialOptions

_OUTCOMES: dict[Phase | None, str] = {
    Phase.UNDONE: "went back to its previous system",
    Phase.LEFT: "left on the new system",
    Phase.KEPT: "switched",
}


@dataclass(frozen=True)
class Switch(Action):
    options: TrialOptions
    node_program: str
    no_way_back: str | None = None
    """This says why the node may not go back by itself."""

    starts_system = True

    def describe(self) -> str:
        generation = self.options.generation
        verb = "switch" if generation is None else f"return to generation {generation}"
        return f"{verb} by a reboot" if self.options.by_reboot else verb

    def prepare(self, target: Target) -> None:
        options = replace(self.options, timeout=target.timeout)
        target.trial = Trial(target.host, self.node_program, options, target.log)
        target.trial.prepare()

    def run(self, target: Target) -> None:
        assert target.trial
        target.log("rebooting into the new system" if self.options.by_reboot else "switching")
        target.operation.locks.require()
        target.operation.locks.allow_disconnect(target.host)
        target.state = "keys delivered; switch not finished"
        target.trial.begin()
        target.boot_id = target.trial.boot_id if self.options.by_reboot else None
        target.state = "rebooted" if self.options.by_reboot else "switched"

    def confirm(self, target: Target) -> None:
        assert target.trial
        target.log("confirming over a new connection")
        target.trial.keep()
        target.trial = None
        target.operation.locks.reacquire(target.host)

    def undo(self, target: Target) -> bool:
        if not (trial := target.trial) or not trial.phase:
            return trial is not None  # It has been kept, or has not begun.
        goes_back = self.options.on_failure == OnFailure.UNDO
        target.log("going back to its previous system" if goes_back else "ending the trial")
        trial.turn_down()
        target.excerpt = trial.failure.excerpt if trial.failure else ""
        silent = "does not answer" + ("; it goes back by itself if it can" if goes_back else "")
        target.state = _OUTCOMES.get(trial.phase, silent)
        if trial.phase == Phase.LEFT:
            target.state += ", which is not its boot default" if trial.confirmed else ", which does not work"
            target.notes.append(Problem(f"{target.node.name} has not gone back", self._remedy(target)))
        if trial.phase in _OUTCOMES:
            target.operation.locks.reacquire(target.host)
        if trial.phase != Phase.UNDONE:
            return False
        if not target.operation.machines[target.node.name].problems(target.operation.distribution):
            target.state += ", not healthy"
            target.operation.wait_for(target.node, target.timeout)
            target.state = f"{_OUTCOMES[Phase.UNDONE]}, healthy"
        return True

    def _remedy(self, target: Target) -> str:
        if self.no_way_back:
            return f"A rollback is not safe, since {self.no_way_back}. Fix the cause, and deploy again."
        previous = target.operation.machines[target.node.name].system
        if self.options.on_failure == OnFailure.UNDO and self.options.system != previous:
            return "The rollback failed too: see the node's output above."
        return f"Find the cause, then deploy again or run `kubegen rollback {target.node.name}`."


class TrialBoot(Switch):
    """This is a reboot into the boot default, whose kernel has not run on that machine yet."""

    def describe(self) -> str:
        return "reboot"


class Reboot(Action):
    starts_system = True

    def describe(self) -> str:
        return "reboot"

    def run(self, target: Target) -> None:
        operation, host = target.operation, target.host
        if error := (before := probe(host)).error:
            raise KubegenError.of([error])
        target.log("rebooting")
        operation.locks.allow_disconnect(host)
        target.state = "reboot not finished"
        with suppress(KubegenError):  # The connection may end before the answer.
            host.call("systemctl", "reboot", timeout=5, retry=False)
        host.hang_up()

        def problems() -> list[str]:
            # A shared connection, opened to a machine that is going down, would hang.
            if (now := probe(host.anew)).error:
                return [now.error.message]
            target.boot_id = now.boot_id
            return ["it has not shut down yet"] if now.boot_id == before.boot_id else []

        if left := operation.wait(problems, target.timeout):
            message = f"{host.name} is not back {target.timeout:g} s after it was told to reboot: {left[0]}"
            raise KubegenError(message, "Look at its console. A slow machine needs a longer --timeout.")
        operation.locks.reacquire(host)
        target.state = "rebooted"
