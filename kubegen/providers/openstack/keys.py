from kubegen.inventory.sections.providers import MachineKeys, ProviderKeys, ProviderName, refusals
from kubegen.inventory.types.addresses import IP, Address, Range, Ranges, SourceRange, by_family
from kubegen.inventory.types.section import key
from kubegen.inventory.types.sizes import VolumeGiB
from kubegen.inventory.types.values import Many

_SERVICE_ADDRESSES = 8


def router_address(subnet: Range) -> IP:
    return subnet[1]


def service_addresses(subnet: Range) -> tuple[IP, IP]:
    """Return the first and last address for DHCP and the like, so that OpenStack never takes a node's."""
    return subnet[-1 - _SERVICE_ADDRESSES], subnet[-2]


class Instance(MachineKeys):
    required = ("image", "flavor")

    image: ProviderName | None = key(None, "OpenStack: the image that NixOS replaces; any with cloud-init.")
    flavor: ProviderName | None = key(None, "OpenStack: the flavor's name.")
    volume_size: VolumeGiB | None = key(None, "OpenStack: the data volume; `20GiB` by default.")
    volume_type: ProviderName | None = key(None, "OpenStack: the data volume's type.")
    availability_zone: ProviderName | None = key(None, "OpenStack: the instance's zone.")


class OpenStack(ProviderKeys):
    """An OpenStack project."""

    machine = Instance
    refused = refusals("clouds.yaml", "password", "token", "applicationCredentialSecret")

    cloud: ProviderName | None = key(None, "An entry of clouds.yaml; the `OS_*` variables by default.")
    region: ProviderName | None = key(None, "The region; by default the one in the cloud's configuration.")
    external_network: ProviderName = key(..., "The network of the router and the floating IPs.")
    subnet: Ranges = key(..., "The nodes' range in each family.", min_length=1)
    dns_servers: Many[Address] = key((), "The subnet's resolvers.")
    allow_from: Many[SourceRange] = key(..., "Who may reach SSH and the API.", min_length=1)

    def dns_servers_of(self, family: int) -> list[IP]:
        """Return each resolver only once, since the provider refuses a repeat, and not before it applies."""
        return [server for server in dict.fromkeys(self.dns_servers) if server.version == family]

    def subnet_of(self, family: int) -> Range | None:
        return by_family(self.subnet).get(family)
