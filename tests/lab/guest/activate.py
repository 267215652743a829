"""Runs on a node: what NixOS's activation does, for a system from system.nix.

As a program, it activates the system that it is given, before systemd starts.
"""

import json
import socket
import subprocess
import sys
from pathlib import Path

CURRENT = Path("/run/current-system")


def run(*command: str | Path, stdin: str | None = None, check: bool = True) -> str:
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=check).stdout


def link(path: Path, target: str | Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.tmp")
    draft.symlink_to(target)
    draft.replace(path)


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


def write_etc(system: dict) -> None:
    previous = json.loads((CURRENT / "system.json").read_text())["etc"] if CURRENT.exists() else {}
    for name in previous.keys() - system["etc"].keys():
        Path("/etc", name).unlink(missing_ok=True)
    for name, file in system["etc"].items():
        if file["mode"] in ("symlink", "direct-symlink"):
            link(Path("/etc", name), file["source"])
        else:
            run("install", "-D", f"--mode={file['mode']}", file["source"], f"/etc/{name}")
    Path("/etc/tmpfiles.d/nixos.conf").write_text("\n".join(system["tmpfiles"]) + "\n")


def set_addresses(system: dict) -> None:
    """The lab plugs a node in with the addresses and routes that are in /run/link."""
    plugged = [word for word in Path("/run/link").read_text().split() if "/" in word]
    before = json.loads((CURRENT / "system.json").read_text())["addresses"] if CURRENT.exists() else plugged
    for address in set(before) - set(system["addresses"]):
        subprocess.run(["ip", "address", "delete", address, "dev", "eth1"], stderr=subprocess.DEVNULL)
    if set(system["addresses"]) - set(before):
        subprocess.run(["ip", "-force", "-batch", "/run/link"], stderr=subprocess.DEVNULL)


def activate(toplevel: Path) -> bool:
    """Returns whether every script has succeeded. Like NixOS, it goes on after one that fails."""
    system = json.loads((toplevel / "system.json").read_text())
    if name := system.get("liveHostName") or (not CURRENT.exists() and system["hostName"]):
        socket.sethostname(name)
    set_addresses(system)
    add_users(system)
    write_etc(system)
    link(Path("/etc/systemd/system"), (toplevel / "units").resolve())
    sysctls = {name: int(v) if isinstance(v, bool) else v for name, v in system["sysctls"].items()}
    Path("/run/sysctl.conf").write_text("".join(f"-{name}={value}\n" for name, value in sysctls.items()))
    run("/usr/lib/systemd/systemd-sysctl", "/run/sysctl.conf")
    failures = [subprocess.run(["bash", "-ec", script]).returncode for script in system["activation"]]
    link(CURRENT, toplevel)
    return not any(failures)


if __name__ == "__main__":
    activate(Path(sys.argv[1]))
    link(Path("/run/booted-system"), sys.argv[1])
