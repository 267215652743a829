"""Define the keys for a node's host: its proxy and kernel, how kubegen reaches it, and its machine."""

import re
from typing import Annotated

from kubegen.inventory.types import values
from kubegen.inventory.types.addresses import IP, Address, PerFamily, any_address, reachable, source_range
from kubegen.inventory.types.section import Removable, Section, key
from kubegen.inventory.types.sizes import InstallDisk
from kubegen.inventory.types.values import Bool, Invalid, LocalPath, Many, matching, scalar, shown

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def _proxy(value: str) -> str:
    if "@" in value:  # The message does not quote the password.
        remedy = "Leave the log-in out here. docs/hosts.md shows how to give it in a file on each host."
        raise Invalid("this password would enter the Nix store", remedy)
    if not re.fullmatch(rf"(https?|socks5h?)://{values.HOST_AND_PORT}/?", value.lower()):
        raise Invalid(f"{shown(value)} is not a proxy's URL", "Write it like http://proxy.example.org:3128.")
    return value


def _exception(value: str) -> str:
    name = value.lower().removeprefix("*") if value.startswith("*.") else value.lower()
    if re.fullmatch(r"[0-9./]+|[0-9a-f]*:[0-9a-f.]*:[0-9a-f:./]*", name):
        source_range(name)
    elif not re.fullmatch(rf"\.?{values.DNS_NAME}(:[0-9]{{1,5}})?", name):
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
_module = matching(r"[A-Za-z0-9][A-Za-z0-9_-]*", "a kernel module's name", "Write it like nvme_tcp.")
KernelModule = Annotated[str, _module]


class Proxy(Section):
    shorthand = ("http", "string")

    http: ProxyUrl | None = key(None, "The proxy's URL; a bare URL means this.")
    https: ProxyUrl | None = key(None, "A different proxy for HTTPS.")
    exceptions: Many[Annotated[str, scalar(_exception)]] = key(
        (), "Names, domains and ranges to reach directly, beside the cluster's own.", alias="except"
    )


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


# What is left unset comes from the user's own ssh config.
class Ssh(Section):
    host: Host | None = key(None, "A name, alias or address; the node's address by default.")
    user: User | None = key(None, "`root` by default; any other needs sudo without a password.")
    port: values.Port | None = key(None, "The port.")
    identity_file: LocalPath | None = key(None, "The private key.")
    host_key: HostKey | None = key(None, "The host's public key; by default your known_hosts is used.")
    authorized_keys: Many[values.Text] = key((), "Public keys, or files of them, for a `machine`.")
    build_on_target: Bool = key(False, "Whether the node builds its own system.")
    connection_timeout: Seconds = key(30.0, "The time limit of each attempt to connect.")
    retry_timeout: Seconds = key(60.0, "How long to keep trying to connect.")
    retry_interval: Seconds = key(1.0, "The pause between attempts.")
    local: Bool = key(False, "The node is the machine that runs kubegen.")


def _gateway(value: str) -> IP:
    """Allow a link-local address, since a router is often known by that alone."""
    ip = any_address(value)
    return ip if ip.is_link_local else reachable(ip)


def _installer_path(value: str) -> str:
    """Allow only a plain path, since nixos-anywhere and disko put it into their scripts unquoted."""
    if not re.fullmatch(r"(?!/(dev|mnt|nix|proc|sys)/)(/\w[\w.-]*)+", value, re.ASCII):
        remedy = "Give the path at which your disko module reads the key, like /tmp/disk.key."
        raise Invalid(f"{shown(value)} cannot hold a key in the installer", remedy)
    return value


Gateways = Annotated[Many[Annotated[IP, scalar(_gateway)]], PerFamily]


class MachineSettings(Section):
    install_disk: InstallDisk | None = key(
        None, 'The disk that `install` erases: a path, or a filter such as `{ size: "< 60GB" }`.'
    )
    nameservers: Many[Address] = key((), "The host's resolvers.")
    public: Bool | None = key(
        None, "Whether it gets a floating IP or the public bridge, and is listed in the DNS records."
    )
    disko: LocalPath | None = key(
        None, "Your own disko module, in place of kubegen's layout. Its disk `system` is `installDisk`."
    )
    disk_keys: dict[Annotated[str, scalar(_installer_path)], Removable[LocalPath]] = key(
        {}, "For each path at which `disko` reads a key, the file, plain or encrypted, that `install` sends."
    )
    network: LocalPath | None = key(
        None, "Your own NixOS module for its network, such as a bond or a VLAN, in place of kubegen's."
    )

    def key_files(self) -> dict[str, str]:
        """Return `diskKeys`, without those that a later level has removed."""
        return {target: file for target, file in self.disk_keys.items() if file}
