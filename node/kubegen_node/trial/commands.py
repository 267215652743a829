"""Take the orders of a trial's operator, and of the units that run at each boot.

prepare OPTIONS    keeps both systems in the store, and notes the keys; nothing changes yet
begin              starts the trial
poll LINES         shows that the operator is alive, and reports the phase and the log after so many lines
decide VERDICT     records `keep` or `undo`; the first verdict stands
reached            shows that the machine accepts new connections again
resume             goes on with a trial that has rebooted the machine
commit             gives up the way back after such a reboot, if there may be none
step NAME          is what the unit `kubegen-trial` runs
"""

import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from kubegen_node import files, nixos, process, systemd
from kubegen_node.process import Refusal
from kubegen_node.trial import rules, state
from kubegen_node.trial.rules import Phase, Poll, TrialOptions
from kubegen_node.trial.state import Outset
from kubegen_node.trial.steps import Trial, runs

_UNIT = "kubegen-trial.service"


def main(*arguments: str) -> Poll | None:
    # Whatever the new system breaks, the old one's programs stay.
    os.environ.update(HOME="/root", PATH=f"{state.FOLDER}/old/sw/bin:{nixos.CURRENT}/sw/bin")
    match arguments:
        case ("prepare", options):
            prepare(TrialOptions(**json.loads(options)))
        case ("begin",):
            state.enter(Phase.ACTIVATING)
            _detach("reboot" if Outset.load().options.by_reboot else "activate")
        case ("poll", lines):
            return poll(int(lines))
        case ("decide", verdict):
            state.decide(verdict)
        case ("reached",):
            state.mark("reached")
        case ("resume",):
            resume()
        case ("commit",):
            commit()
        case ("step", "activate" | "reboot" | "booted" | "returned" as name):
            trial = Trial(Outset.load())
            trial.run(getattr(trial, name))
        case _:
            raise Refusal(__doc__)
    return None


def prepare(options: TrialOptions) -> None:
    if systemd.is_active(_UNIT):
        raise Refusal("it is still testing a new system")
    state.clear(
        "alive", "committed", "failure.json", "fallback", "installed", "log", "phase", "reached", "verdict"
    )
    state.PRESENCE.unlink(missing_ok=True)
    profile, program = Path(options.profile), Path(sys.argv[0]).resolve()
    profile.parent.mkdir(parents=True, exist_ok=True)
    connection = os.environ.get("SSH_CONNECTION", "")
    Outset(
        options, files.read(state.BOOT_ID), nixos.generation(profile), systemd.failing(), connection
    ).save()
    state.FOLDER.chmod(0o755)  # for the agent, which deletes nothing during a trial
    files.link(state.FOLDER / "program", program)
    files.replace(state.FOLDER / "trial.sh", f'exec {program} trial "$@"\n')
    files.link(state.FOLDER / "old", nixos.CURRENT.resolve())
    files.link(state.FOLDER / "new", options.system)
    before, current = Path(options.key_dir, ".before"), Path(options.key_dir, ".current")
    shutil.rmtree(before, ignore_errors=True)
    if current.is_dir():
        shutil.copytree(current, before, symlinks=True, copy_function=os.link)


def poll(lines_seen: int) -> Poll:
    state.mark("alive")
    with suppress(Refusal):
        resume()
    active = process.output("systemctl", "is-active", _UNIT)
    phase, log = state.phase(), state.FOLDER / "log"
    whole_lines = log.read_text(errors="replace").split("\n")[:-1] if log.exists() else []
    is_running = active in ("active", "activating") if active else None
    return Poll(
        phase, is_running, files.read(state.BOOT_ID), tuple(whole_lines[lines_seen:]), state.failure()
    )


def resume() -> None:
    outset = Outset.load()
    if not (state.has("old") and outset.has_rebooted) or systemd.is_active(_UNIT):
        return
    if not runs("new"):
        _detach("returned")
    elif rules.goes_on_after_boot(outset.options, state.phase()):
        # It must also run on a machine that gets no further than its emergency shell.
        _detach("booted", "--property=DefaultDependencies=no", "--property=IgnoreOnIsolate=yes")
    else:
        Trial(outset).finish(Phase.LEFT)


def commit() -> None:
    trial = Trial(Outset.load())
    if rules.must_commit(trial.options, runs_new=runs("new")) and not state.has("committed"):
        state.mark("committed")
        if not trial.default.install():
            raise Refusal("The new system could not be made the boot default.")


def _detach(step: str, *properties: str) -> None:
    """A poll and the unit that runs at boot may both try this, and one of them wins."""
    unit, program = (
        ("systemd-run", "--quiet", "--collect", f"--unit={_UNIT}"),
        (state.FOLDER / "program").resolve(),
    )
    result = process.capture(*unit, *properties, program, "trial", "step", step)
    if result.returncode and not systemd.is_active(_UNIT):
        process.checked(result)
