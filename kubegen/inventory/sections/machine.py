"""Defines the keys of a machine that kubegen provisions or installs."""

import re
from typing import Annotated

from kubegen.inventory.types.addresses import IP, Address, PerFamily, any_address, reachable
from kubegen.inventory.types.section import Removable, Section, key
from kubegen.inventory.types.sizes import InstallDisk
from kubegen.inventory.types.values import Bool, Invalid, LocalPath, Many, scalar, shown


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
