"""A machine that kubegen provisions or installs."""

from typing import Annotated

from kubegen import providers
from kubegen.inventory.types.addresses import IP, Address, PerFamily, any_address, reachable
from kubegen.inventory.types.section import Section, extended, key
from kubegen.inventory.types.sizes import InstallDisk
from kubegen.inventory.types.values import Bool, Many, scalar


def _gateway(value: str) -> IP:
    """A router is often known by its link-local address alone."""
    ip = any_address(value)
    return ip if ip.is_link_local else reachable(ip)


Gateways = Annotated[Many[Annotated[IP, scalar(_gateway)]], PerFamily]


@extended(*(each.machine for each in providers.MACHINES.values()))
class MachineSettings(Section):
    install_disk: InstallDisk | None = key(
        None, 'The disk that `install` erases: a path, or a filter such as `{ size: "< 60GB" }`.'
    )
    nameservers: Many[Address] = key((), "The host's resolvers.")
    public: Bool | None = key(None, "A floating IP, or the public bridge; and a place in the DNS records.")
