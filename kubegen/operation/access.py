"""Refuse a system that would end the SSH access by which kubegen reaches a machine."""

import re

from kubegen.errors import Problem
from kubegen.nix.preview import Login
from kubegen.operation.probe import Machine
from kubegen.ssh.host import Host


def lockout(host: Host, machine: Machine, login: Login) -> Problem | None:
    before = _keys(machine.declared_keys + "\n" + machine.home_keys)
    after = _keys(login.keys + "\n" + (machine.home_keys if login.home else ""))
    if machine.runs_sshd and not login.sshd:
        reason, remedy = "it runs no sshd", "Set services.openssh.enable."
    elif host.local:
        return None
    elif machine.runs_sshd and machine.ssh_port and machine.ssh_port not in login.ports:
        reason = f"its sshd no longer listens on port {machine.ssh_port}"
        remedy = "Add it to services.openssh.ports."
    elif not login.permitted:
        reason, remedy = f"{host.user} may not log in", "Keep that user, or change `ssh.user` first."
    elif host.needs_sudo and not login.sudo:
        reason, remedy = "it has no sudo", "Set security.sudo.enable."
    elif before and not before & after:
        reason = f"it has none of the keys that {host.user} has now"
        remedy = f"Keep one in users.users.{host.user}.openssh.authorizedKeys until the new one works."
    else:
        return None
    return Problem(f"the next system would lock you out of {host.name}: {reason}", remedy)


def _keys(authorized: str) -> set[str]:
    return set(re.findall(r"^[^#\n]*?\b(AAAA[A-Za-z0-9+/]{20,})", authorized, re.MULTILINE))
