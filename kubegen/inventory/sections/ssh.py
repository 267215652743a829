"""Defines how kubegen reaches a node. What is left unset comes from the user's own ssh config."""

import re
from typing import Annotated

from kubegen.inventory.types.section import Section, key
from kubegen.inventory.types.values import Bool, Invalid, LocalPath, Many, Port, Text, matching, scalar, shown

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def _seconds(value: str) -> float:
    if not re.fullmatch(r"([0-9]{1,6}(ms|s|m|h))+", value):
        raise Invalid(f"{shown(value)} is not a duration", "Write it with its unit, like 30s or 1m30s.")
    return sum(int(number) * _UNITS[unit] for number, unit in re.findall(r"([0-9]+)([a-z]+)", value))


def _host_key(value: str) -> str:
    if match := re.fullmatch(r"((?:ssh|ecdsa|sk)-[\w@.-]+) +(AAAA[A-Za-z0-9+/]+=*)( [^\n]*)?", value.strip()):
        return f"{match[1]} {match[2]}"
    remedy = "Give the line in the node's /etc/ssh/ssh_host_ed25519_key.pub."
    raise Invalid("this is not a host's public key", remedy)


HostKey = Annotated[str, scalar(_host_key)]
Seconds = Annotated[float, scalar(_seconds)]
Host = Annotated[str, matching(r"[\w:][\w.:-]*", "a host", "Give a name or address, with no user.")]
User = Annotated[str, matching(r"\w[\w.-]*", "a user's name", "Write it like root.")]


class Ssh(Section):
    host: Host | None = key(None, "A name, alias or address; the node's address by default.")
    user: User | None = key(None, "`root` by default; any other needs sudo without a password.")
    port: Port | None = key(None, "The port.")
    identity_file: LocalPath | None = key(None, "The private key.")
    host_key: HostKey | None = key(None, "The host's public key; by default your known_hosts is used.")
    authorized_keys: Many[Text] = key((), "Public keys, or files of them, for a `machine`.")
    build_on_target: Bool = key(False, "Whether the node builds its own system.")
    connection_timeout: Seconds = key(30.0, "The time limit of each attempt to connect.")
    retry_timeout: Seconds = key(60.0, "How long to keep trying to connect.")
    retry_interval: Seconds = key(1.0, "The pause between attempts.")
    local: Bool = key(False, "The node is the machine that runs kubegen.")
