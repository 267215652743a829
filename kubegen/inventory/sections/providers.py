"""Where OpenTofu makes machines and records."""

import re
from typing import Annotated, ClassVar

from kubegen.inventory.sections.machine import ProviderName, VmId
from kubegen.inventory.types.addresses import IP, Address, Range, Ranges, SourceRange
from kubegen.inventory.types.section import Section, key
from kubegen.inventory.types.values import Domain, Invalid, Many, matching, number, scalar

_SERVICE_ADDRESSES = 8
_UNVERIFIED = "The provider's certificate is always verified. Add its CA to the system's trust store."


def _refusals(where: str, *credentials: str) -> dict[str, str]:
    reason = f"Credentials do not belong in the inventory. OpenTofu reads them from {where}."
    return dict.fromkeys(credentials, reason) | {"insecure": _UNVERIFIED}


def _https_url(value: str) -> str:
    if not re.fullmatch(r"https://([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?/?", value, re.ASCII):
        # The value is not repeated, since it may hold a password.
        raise Invalid(
            "this is not an https URL of a host alone", "Write it like https://pve.example.org:8006."
        )
    return value


_iso = matching(
    r"(?i)[a-z][a-z0-9_.-]+:iso/[^\x00-\x1f]+", "an ISO's id", "Write it like local:iso/nixos.iso."
)


def router_address(subnet: Range) -> IP:
    return subnet[1]


def service_addresses(subnet: Range) -> tuple[IP, IP]:
    """The first and last that OpenStack may take for DHCP and the like, so that it never takes a node's."""
    return subnet[-1 - _SERVICE_ADDRESSES], subnet[-2]


class OpenStack(Section):
    refused: ClassVar = _refusals("clouds.yaml", "password", "token", "applicationCredentialSecret")

    cloud: ProviderName | None = key(None, "An entry of clouds.yaml; the `OS_*` variables unless given.")
    region: ProviderName | None = key(None, "The cloud's own unless given.")
    external_network: ProviderName = key(..., "The network of the router and the floating IPs.")
    subnet: Ranges = key(..., "The nodes' range in each family.", min_length=1)
    dns_servers: Many[Address] = key((), "The subnet's resolvers.")
    allow_from: Many[SourceRange] = key(..., "Who may reach SSH and the API.", min_length=1)

    def subnet_of(self, family: int) -> Range | None:
        return next((each for each in self.subnet if each.version == family), None)


class Bridges(Section):
    public: ProviderName | None = key(None, "For nodes with `machine.public`.")
    private: ProviderName = key("vmbr0", "For the others.")


class Template(Section):
    shorthand: ClassVar = {"type": "integer"}

    id: VmId = key(..., "The template's VM id.")
    host: ProviderName | None = key(None, "The host that has it; each VM's own unless given.")

    @classmethod
    def expand(cls, written: object) -> object:
        return {"id": written} if isinstance(written, str) else written


class Proxmox(Section):
    refused: ClassVar = _refusals("PROXMOX_VE_API_TOKEN", "password", "token", "apiToken")

    endpoint: Annotated[str, scalar(_https_url)] = key(..., "The API's URL.")
    storage: ProviderName = key("local-lvm", "Where the disks are.")
    iso: Annotated[str, scalar(_iso)] | None = key(None, "The installer that new VMs boot.")
    template: Template | None = key(None, "In place of `iso`: a template with cloud-init; its id will do.")
    bridges: Bridges = key(Bridges, "The VMs' bridges.")


class Provider(Section):
    openstack: OpenStack | None = key(None, "An OpenStack project.")
    proxmox: Proxmox | None = key(None, "A Proxmox VE cluster.")


class DigitalOcean(Section):
    refused: ClassVar = _refusals("DIGITALOCEAN_TOKEN", "token")

    domain: Domain = key(..., "The zone, which must exist and hold `apiServer.endpoint`.")
    ttl: Annotated[int, number(30, 604800)] = key(300, "In seconds.")


class Dns(Section):
    digitalocean: DigitalOcean | None = key(None, "DigitalOcean's DNS.")
