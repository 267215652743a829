"""Check whether a machine and its next system suit each other."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from kubegen.errors import Problem
from kubegen.health import maintenance
from kubegen.health.maintenance import Measured
from kubegen.inventory.types.sizes import format_size
from kubegen.nix.preview import Preview, System
from kubegen.operation import Machine, Operation
from kubegen_node.versions import minor_version

# Beyond this, tokens and new certificates are refused, and leases run out early.
CLOCK_SECONDS = 60


def clock(machine: Machine) -> Iterator[Problem]:
    if abs(ahead := machine.clock_ahead) > CLOCK_SECONDS:
        side = "ahead of" if ahead > 0 else "behind"
        remedy = "Set the one that is wrong, and keep it right with NTP: see `timedatectl`."
        message = f"the clock on {machine.name} is {abs(ahead):.0f} s {side} this machine's"
        yield Measured(message, remedy, subject=("clock", side))


def quota(machine: Machine, facts: Mapping[str, str]) -> Iterator[Problem]:
    """Check that etcd's data fit the quota in `facts`, which are those of the next system."""
    wanted = maintenance.declared_quota(facts)
    if machine.etcd and wanted <= machine.etcd.size and wanted < maintenance.quota(machine):
        size, limit = format_size(machine.etcd.size), format_size(wanted)
        message = f"etcd on {machine.name} holds {size}: a quota of {limit} would stop all writes"
        yield Problem(message, "Raise `etcd.quota`, or run `kubegen etcd defragment`.")


def architecture(machine: Machine, system: System) -> Iterator[Problem]:
    if system.runs_on != machine.platform:
        remedy = f"Give the node `system: {machine.platform}`, or set `nixpkgs.hostPlatform` in its host."
        message = f"{machine.name} is {machine.architecture}, but its system is for {system.runs_on}"
        yield Problem(message, remedy)


def memory_cgroup(machine: Machine, system: System, *, reboots: bool) -> Iterator[Problem]:
    # Some boards boot with it off, and the kubelet then does not start.
    parameter = "cgroup_enable=memory"
    is_enabled_by_reboot = reboots and parameter in system.kernel_params
    if machine.lacks_memory_cgroup and machine.node.runs_kubelet and not is_enabled_by_reboot:
        message = f"{machine.name} has booted without the memory cgroup, which the kubelet needs"
        setting = f'boot.kernelParams = [ "{parameter}" ];'
        yield Problem(message, f"Set `{setting}` in its host, and run `kubegen deploy --reboot`.")


def release(machine: Machine, next_release: str, next_version: str = "") -> Iterator[Problem]:
    """Refuse a downgrade, since services do not promise to read what their later versions have written.

    Until its month, a release's number stands for nixos-unstable, where services' versions still change.
    """
    now, wanted = minor_version(machine.release), minor_version(next_release)
    if not (now and wanted):
        return
    remedy = "Name a later `nixpkgs` in the inventory, or add --allow-downgrade."
    if wanted < now:
        message = f"{machine.name} runs NixOS {machine.release}, and would go back to {next_release}"
        yield Problem(message, remedy)
    elif wanted == now and "" < _date(next_version) < min(_date(machine.build_id), _month(next_release)):
        message = f"{machine.name} runs NixOS {machine.build_id}, and would go back to {next_version}"
        yield Problem(message, "Run `nix flake update nixpkgs`, or add --allow-downgrade.")


def _month(release: str) -> str:
    return f"20{release.replace('.', '')}01"


def _date(version: str) -> str:
    """Return the earliest date that this NixOS can have, like 20260718, or nothing if it does not tell."""
    if dated := re.match(r"[0-9.]{5}\.(20[0-9]{6})\.", version):
        return dated[1]
    # A stable channel counts its commits.
    return _month(version[:5]) if re.match(r"[0-9.]{5}\.[0-9]{1,6}\.", version) else ""


def warnings(operation: Operation, previews: Mapping[str, Preview]) -> Iterator[str]:
    systems = {name: preview.system for name, preview in previews.items() if preview.system}
    by_warning = defaultdict(list)
    for name, preview in previews.items():
        for warning in preview.warnings:
            by_warning[warning.strip()].append(name)
    yield from (f"{', '.join(names)}: {warning}" for warning, names in by_warning.items())
    for name in (name for name, system in systems.items() if system.upgrades_itself):
        yield f"`system.autoUpgrade` will rebuild {name} from /etc/nixos, without the cluster. Turn it off."
    planes = [node.name for node in operation.cluster.control_planes if node.name in systems]
    for names in _alike(planes, lambda name: systems[name].host_name):
        yield f"{names} have one `networking.hostName`, so their API servers share an identity."
    yield from clones(operation)


def clones(operation: Operation) -> Iterator[str]:
    for names in _alike(list(operation.machines), lambda name: operation.machines[name].machine_id):
        yield f"{names} have one /etc/machine-id, as clones do. Delete it on all but one, and reboot them."


def _alike(names: list[str], trait: Callable[[str], str]) -> list[str]:
    groups = defaultdict(list)
    for name in names:
        groups[trait(name)].append(name)
    return [" and ".join(group) for value, group in groups.items() if value and len(group) > 1]
