"""What a system would change on a machine, as the machine itself tells it."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Self

from kubegen.operation.probe import variables
from kubegen.ssh.host import Host, reported, with_helpers

_DBUS = "dbus-implementation"


@dataclass(frozen=True)
class Change:
    system: str
    facts: Mapping[str, str] = field(default_factory=dict)
    release: str = ""
    restarts: tuple[str, ...] = ()
    reloads: tuple[str, ...] = ()
    starts: tuple[str, ...] = ()
    stops: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    """The lines of `nix store diff-closures`."""
    unloaded: tuple[str, ...] = ()
    """The parts that only a reboot loads."""
    inhibitors: tuple[str, ...] = ()
    """What keeps the running system from being switched to this one."""
    boot_lacks: int = 0
    """How many more bytes /boot needs for the kernel and the initrd."""
    boot_frees: int = 0
    """How many the boot loader's installer frees first, once this system is the default."""

    @classmethod
    def parse(cls, system: str, output: bytes) -> Self:
        said = reported(output)
        planned = re.findall(r"(?m)^would (\w+) the following units: (.*)$", said["plan"])
        stop, start, restart, reload = (
            {unit for found, units in planned if found == verb for unit in units.split(", ")}
            for verb in ("stop", "start", "restart", "reload")
        )
        restart |= (stop & start) | set(said["rekeyed"].split())
        restart |= set(re.findall(r"(?m)^would restart (systemd)$", said["plan"]))
        restarts = _with_followers(restart, _followers(said["followers"])) - (stop - start)
        old, new = (json.loads(said[f"{age}-switch-inhibitors"] or "{}") for age in ("old", "new"))
        old["init"], new["init"] = said["old-init-interface-version"], said["new-init-interface-version"]
        # NixOS 25.11 and older do not record which D-Bus they have.
        old.setdefault(_DBUS, "broker" if "broker" in said["running-dbus"] else "dbus")
        new.setdefault(_DBUS, "broker" if said["new-broker"] else "dbus")
        boot_needs, boot_has, boot_frees = map(int, said["boot-room"].split() or (0, 0, 0))
        return cls(
            system,
            facts=variables(said["facts"]),
            release=variables(said["os-release"]).get("VERSION_ID", ""),
            restarts=tuple(sorted(restarts)),
            reloads=tuple(sorted(reload - restarts)),
            starts=tuple(sorted((start | set(said["added"].split())) - restarts)),
            stops=tuple(sorted(stop - start)),
            packages=tuple(re.sub(r"\x1b\[[0-9;]*m", "", said["packages"]).splitlines()),
            unloaded=tuple(said["unloaded"].split()),
            boot_lacks=max(0, boot_needs - boot_has),
            boot_frees=boot_frees,
            inhibitors=tuple(
                f"{key}: {old[key]} → {new[key]}" for key in old if new.get(key, old[key]) != old[key]
            ),
        )


def inspect(host: Host, system: str, key_files: Collection[str] = (), boot_entries: int = 0) -> Change:
    """The system must be in the node's store. Its own pre-switch checks run too, and may refuse."""
    text = with_helpers("inspect", "report", "unloaded")
    return Change.parse(system, host.run(text, system, str(boot_entries), *sorted(key_files)))


def _followers(shown: str) -> dict[str, set[str]]:
    """For each running unit, the running ones that systemd restarts with it."""
    units = [
        dict(line.split("=", 1) for line in block.splitlines()) for block in shown.split("\n\n") if block
    ]
    named = {unit.pop("Id"): set(" ".join(unit.values()).split()) for unit in units}
    return {name: others & named.keys() for name, others in named.items()}


def _with_followers(units: set[str], followers: Mapping[str, set[str]]) -> set[str]:
    more = units.union(*(followers.get(unit, ()) for unit in units))
    return units if more == units else _with_followers(more, followers)
