"""Runs on a node: what NixOS's activation and `switch-to-configuration` do, for a system from describe.nix.

activate.py boot SYSTEM      before systemd starts
activate.py bare SYSTEM      the same, but only with what a machine has before it joins a cluster
activate.py switch SYSTEM    on a running node; exits with 4 if a unit fails, as NixOS does
activate.py failed           list the units that would fail a switch
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

CURRENT = Path("/run/current-system")
UNITS = Path("/etc/systemd/system")
BARE_UNITS = "sshd"
# A change to these lines alone restarts nothing.
INERT = ("Description=", "Documentation=", "X-Reload-Triggers=")
# NixOS looks for failures once systemd has been quiet for a quarter of a second. Longer is stricter.
SETTLE_SECONDS = 2


def run(*command: str, stdin: str | None = None, check: bool = True) -> str:
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=check).stdout


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def link(path: Path, target: str | Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def add_users(system: dict) -> None:
    lines = [f"g {name} {group['gid'] or '-'}" for name, group in system["groups"].items()]
    for name, user in system["users"].items():
        shell = "/bin/bash" if user["isNormalUser"] else "-"
        lines.append(f"u {name} {user['uid'] or '-'}:{user['group']} - {user['home']} {shell}")
    lines += [f"m {user} {name}" for name, group in system["groups"].items() for user in group["members"]]
    run("env", "SYSTEMD_LOG_LEVEL=warning", "systemd-sysusers", "-", stdin="\n".join(lines))
    for name, user in system["users"].items():
        if user["isNormalUser"]:
            run("install", "--directory", "--mode=700", f"--owner={name}", user["home"])


def write_etc(system: dict, previous: dict) -> None:
    for name in previous.get("etc", {}).keys() - system["etc"].keys():
        Path("/etc", name).unlink(missing_ok=True)
    for name, file in system["etc"].items():
        if file["mode"] in ("symlink", "direct-symlink"):
            link(Path("/etc", name), file["source"])
        else:
            run("install", "-D", f"--mode={file['mode']}", file["source"], f"/etc/{name}")
    Path("/etc/tmpfiles.d/nixos.conf").write_text("\n".join(system["tmpfiles"]) + "\n")


def write_units(system: dict) -> None:
    fresh(UNITS)
    for name, unit in system["units"].items():
        (UNITS / name).write_text(unit["text"])
        for relation, suffix in (("wantedBy", "wants"), ("requiredBy", "requires"), ("upheldBy", "upholds")):
            for other in unit[relation]:
                link(UNITS / f"{other}.{suffix}" / name, f"../{name}")


def link_programs(system: dict) -> None:
    programs = {path.name: path for package in system["packages"] for path in Path(package).glob("bin/*")}
    folder = CURRENT / "sw/bin"
    present = {path.name: path.readlink() for path in folder.glob("*")}
    for name in present.keys() - programs.keys():
        (folder / name).unlink()
    for name, path in programs.items() - present.items():
        link(folder / name, path)


def activate(system: dict, previous: dict) -> None:
    socket.sethostname(system["hostName"])
    add_users(system)
    write_etc(system, previous)
    write_units(system)
    link_programs(system)
    sysctls = {name: int(v) if isinstance(v, bool) else v for name, v in system["sysctls"].items()}
    Path("/run/sysctl.conf").write_text("".join(f"-{name}={value}\n" for name, value in sysctls.items()))
    run("/usr/lib/systemd/systemd-sysctl", "/run/sysctl.conf")
    for script in system["activation"]:
        run("bash", "-ec", script)
    (CURRENT / "system.json").write_text(json.dumps(system))


def list_units(*options: str) -> list[dict]:
    return json.loads(run("systemctl", "list-units", "--output=json", *options))


def failed_units() -> list[str]:
    def crashed(name: str) -> bool:
        return run("systemctl", "show", "--value", "--property=ExecMainStatus", name).strip() != "0"

    units = list_units("--state=failed,auto-restart")
    return [unit["unit"] for unit in units if unit["active"] == "failed" or crashed(unit["unit"])]


def verbs_for(name: str, old: str, new: str | None) -> list[str]:
    """What NixOS does to a running unit whose text goes from old to new."""

    def lines(text: str, inert: bool) -> list[str]:
        return [line for line in text.splitlines() if line.startswith(INERT) == inert]

    if new is None:
        return ["stop"]
    if name.endswith((".target", ".path", ".slice")):
        return []
    if lines(old, inert=False) == lines(new, inert=False):
        triggers = [[line for line in lines(text, inert=True) if "Triggers" in line] for text in (old, new)]
        return ["reload"] if triggers[0] != triggers[1] else []
    if "X-ReloadIfChanged=true" in new:
        return ["reload"]
    if "X-RestartIfChanged=false" in new:
        return []
    return ["restart"] if "X-StopIfChanged=false" in new or name.endswith(".mount") else ["stop", "start"]


def startable(target: str) -> bool:
    return run("systemctl", "show", "--value", "--property=RefuseManualStart", target).strip() == "no"


def switch(system: dict) -> int:
    run("systemctl", "is-system-running", "--wait", check=False)
    previous = json.loads((CURRENT / "system.json").read_text())
    running = [unit["unit"] for unit in list_units("--state=active,activating")]
    plan: dict[str, list[str]] = {"stop": [], "reload": [], "restart": [], "start": []}
    for name in previous["units"].keys() & set(running):
        for verb in verbs_for(
            name, previous["units"][name]["text"], system["units"].get(name, {}).get("text")
        ):
            print(verb, name)
            plan[verb].append(name)
    # Starting the active targets again starts whatever they newly want.
    plan["start"] += [
        name for name in running if name.endswith(".target") and name not in plan["stop"] and startable(name)
    ]

    def systemctl(verb: str) -> bool:
        return not plan[verb] or subprocess.run(["systemctl", verb, "--", *plan[verb]]).returncode == 0

    systemctl("stop")
    activate(system, previous)
    run("systemctl", "reset-failed")
    run("systemctl", "daemon-reload")
    run("systemd-tmpfiles", "--create", "--remove", "/etc/tmpfiles.d/nixos.conf")
    jobs_succeeded = all([systemctl("reload"), systemctl("restart"), systemctl("start")])
    time.sleep(SETTLE_SECONDS)
    if failed := failed_units():
        print("the following units failed:", *failed)
        print(run("systemctl", "status", "--no-pager", "--full", "--", *failed, check=False))
    return 0 if jobs_succeeded and not failed else 4


def main(action: str, path: str = "") -> int:
    os.environ["PATH"] = "/usr/sbin:/usr/bin"
    if action == "failed":
        print(*failed_units())
        return 0
    system = json.loads(Path(path).read_text())
    if action == "switch":
        checks = [] if os.environ.get("NIXOS_NO_CHECK") == "1" else system["checks"]
        if any(subprocess.run(["bash", "-ec", check, "check", path, action]).returncode for check in checks):
            return 1
        Path("/boot/system").write_text(path)
        return switch(system)
    if action == "bare":
        system["units"] = {
            name: unit for name, unit in system["units"].items() if name.startswith(BARE_UNITS)
        }
        system |= {"tmpfiles": [], "sysctls": {}, "activation": []}
    activate(system, {})
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
