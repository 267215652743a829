"""Runs on a node: a model of NixOS's `switch-to-configuration`, with its actions, reports and exit codes.

switch.py SYSTEM check | switch | boot | test | dry-activate
switch.py SYSTEM failed      the lab's own: list the units that would fail a switch
"""

import fcntl
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from activate import CURRENT, activate, run

ACTIONS = ("check", "switch", "boot", "test", "dry-activate")
BOOT_ENTRY = Path("/boot/system")
LOCK = Path("/run/nixos/switch-to-configuration.lock")
# A change to the first kind of line does nothing, and one to the second only reloads.
INERT = ("Description=", "Documentation=", "OnFailure=", "OnSuccess=")
RELOADING = ("X-Reload-Triggers=", "ExecReload=", "Options=")
DOING = {"stop": "stopping", "reload": "reloading", "restart": "restarting", "start": "starting"}
# NixOS looks for failures once systemd has been quiet for a quarter of a second. Longer is stricter.
SETTLE_SECONDS = 1

Plan = dict[str, list[str]]


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def list_units(states: str) -> list[dict]:
    return json.loads(run("systemctl", "list-units", "--output=json", f"--state={states}"))


def show(unit: str, name: str) -> str:
    return run("systemctl", "show", "--value", f"--property={name}", "--", unit).strip()


def failed_units() -> list[str]:
    units = list_units("failed,auto-restart")
    return [u["unit"] for u in units if u["active"] == "failed" or show(u["unit"], "ExecMainStatus") != "0"]


def verbs_for(old: Path, new: Path) -> list[str]:
    """What NixOS does to a running unit whose file goes from old to new."""

    def differs(ignored: tuple[str, ...]) -> bool:
        texts = (file.read_text().splitlines() for file in (old, new))
        before, after = ([line for line in text if not line.startswith(ignored)] for text in texts)
        return before != after

    if not new.exists():
        return ["stop"]
    if new.suffix in (".target", ".path", ".slice", ".socket"):
        return []
    if not differs(INERT + RELOADING):
        return ["reload"] if differs(INERT) else []
    text = new.read_text()
    if "X-ReloadIfChanged=true" in text:
        return ["reload"]
    if "X-RestartIfChanged=false" in text:
        return []
    return ["restart"] if "X-StopIfChanged=false" in text or new.suffix != ".service" else ["stop", "start"]


def plan_for(toplevel: Path, running: list[str]) -> Plan:
    plan: Plan = {verb: [] for verb in DOING}
    for name in running:
        if (CURRENT / "units" / name).is_file():
            for verb in verbs_for(CURRENT / "units" / name, toplevel / "units" / name):
                plan[verb].append(name)
    return plan


def carry_out(toplevel: Path, plan: Plan, running: list[str]) -> int:
    # Starting the active targets again starts whatever they newly want.
    targets = [name for name in running if name.endswith(".target") and name not in plan["stop"]]
    unreported = {"start": [name for name in targets if show(name, "RefuseManualStart") == "no"]}

    def systemctl(verb: str) -> bool:
        if plan[verb]:
            say(f"{DOING[verb]} the following units: {', '.join(plan[verb])}")
        units = plan[verb] + unreported.get(verb, [])
        succeeded = not units or subprocess.run(["systemctl", verb, "--", *units]).returncode == 0
        for unit in units if verb == "reload" and not succeeded else ():
            if show(unit, "ReloadResult") != "success":
                say(f"Failed to reload {unit}")
        return succeeded

    systemctl("stop")
    say("activating the configuration...")
    if not (activated := activate(toplevel)):
        say("Failed to run activate script")
    run("systemctl", "reset-failed")
    run("systemctl", "daemon-reload")
    run("systemd-tmpfiles", "--create", "--remove", "/etc/tmpfiles.d/nixos.conf")
    jobs_succeeded = all([systemctl("reload"), systemctl("restart"), systemctl("start")])
    time.sleep(SETTLE_SECONDS)
    if failed := failed_units():
        say(f"warning: the following units failed: {', '.join(failed)}")
        say(run("systemctl", "status", "--no-pager", "--full", "--", *failed, check=False))
    return 4 if failed or not jobs_succeeded else 0 if activated else 2


def switch(toplevel: Path, action: str) -> int:
    checks = [toplevel / "pre-switch-checks", toplevel, action]
    if os.environ.get("NIXOS_NO_CHECK") != "1" and subprocess.run(checks).returncode:
        say("Pre-switch checks failed")
        return 1
    if action in ("switch", "boot"):
        try:
            BOOT_ENTRY.write_text(str(toplevel))
        except OSError:
            say("Failed to install bootloader")
            return 1
    if action in ("check", "boot"):
        return 0

    run("systemctl", "is-system-running", "--wait", check=False)
    running = sorted(unit["unit"] for unit in list_units("active,activating"))
    plan = plan_for(toplevel, running)
    if action != "dry-activate":
        return carry_out(toplevel, plan, running)
    for verb, units in plan.items():
        if units:
            say(f"would {verb} the following units: {', '.join(units)}")
        if verb == "stop":
            say("would activate the configuration...")
    return 0


def main(toplevel: str, action: str) -> int:
    os.environ["PATH"] = "/usr/sbin:/usr/bin"
    if action == "failed":
        print(*failed_units())
        return 0
    if action not in ACTIONS:
        sys.exit(__doc__)
    LOCK.parent.mkdir(exist_ok=True)
    with LOCK.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit("Could not acquire lock")
        return switch(Path(toplevel), action)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
