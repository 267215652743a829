"""Defines the keys for the hosts' proxy, sysctls and kernel modules."""

import re
from typing import Annotated, ClassVar

from kubegen.inventory.types.addresses import source_range
from kubegen.inventory.types.section import Removable, Section, key
from kubegen.inventory.types.values import DNS_NAME, Invalid, Many, matching, scalar, shown


def _proxy(value: str) -> str:
    if "@" in value:  # The message does not quote the password.
        remedy = "Leave the log-in out here. docs/hosts.md shows how to give it in a file on each host."
        raise Invalid("this password would enter the Nix store", remedy)
    if not re.fullmatch(rf"(https?|socks5h?)://({DNS_NAME}|\[[0-9a-f:]+\])(:[0-9]{{1,5}})?/?", value.lower()):
        raise Invalid(f"{shown(value)} is not a proxy's URL", "Write it like http://proxy.example.org:3128.")
    return value


def _exception(value: str) -> str:
    name = value.lower().removeprefix("*") if value.startswith("*.") else value.lower()
    if re.fullmatch(r"[0-9./]+|[0-9a-f]*:[0-9a-f.]*:[0-9a-f:./]*", name):
        source_range(name)
    elif not re.fullmatch(rf"\.?{DNS_NAME}(:[0-9]{{1,5}})?", name):
        remedy = "Give a list of names, domains such as .example.org, addresses and ranges."
        raise Invalid(f"{shown(value)} is neither a name nor an address", remedy)
    return name


def _sysctl_value(value: str) -> int | str:
    if not re.fullmatch(r"[ -~\t]+", value):
        raise Invalid(f"{shown(value)} is not a sysctl's value", "Give a number, or one line of text.")
    if value in ("true", "false"):
        return int(value == "true")
    return int(value) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value) else value


ProxyUrl = Annotated[str, scalar(_proxy)]
_sysctl = matching(r"[a-z]+([./][\w*@:-]+)+", "a sysctl's name", "Write it like vm.max_map_count.")
Sysctls = dict[Annotated[str, _sysctl], Removable[Annotated[int | str, scalar(_sysctl_value)]]]
KernelModule = Annotated[
    str, matching(r"[A-Za-z0-9][A-Za-z0-9_-]*", "a kernel module's name", "Write it like nvme_tcp.")
]


class Proxy(Section):
    shorthand: ClassVar = ("http", "string")

    http: ProxyUrl | None = key(None, "The proxy's URL; a bare URL means this.")
    https: ProxyUrl | None = key(None, "A different proxy for HTTPS.")
    exceptions: Many[Annotated[str, scalar(_exception)]] = key(
        (), "Names, domains and ranges to reach directly, beside the cluster's own.", alias="except"
    )
