"""Checks that the provider and the DNS zone can hold what the inventory asks for."""

from kubegen.cluster.checks import hardware
from kubegen.cluster.infrastructure import Infrastructure
from kubegen.cluster.model import Network
from kubegen.inventory.loading import Inventory


def check(inventory: Inventory, network: Network) -> None:
    spec, source = inventory.spec, inventory.source
    _dns(inventory)
    if source.lost("provider"):
        return
    if spec.provider and not spec.provider_name:
        choices = " or ".join(f"`{name}`" for name in spec.machine_keys)
        source.error(("provider",), "this needs exactly one", f"Give {choices}.")
    else:
        Infrastructure.of(spec).check(inventory, network)
        hardware.check(inventory, spec.provider_name)


def _dns(inventory: Inventory) -> None:
    source, dns, endpoint = inventory.source, inventory.spec.dns, inventory.spec.api_server.endpoint
    if dns is None or source.lost("dns") or source.lost("apiServer", "endpoint"):
        return
    if len(dns.chosen()) != 1:
        choices = " or ".join(f"`{name}`" for name in dns.field_names())
        message = "this names several services" if dns.chosen() else "this names no service"
        source.error(("dns",), message, f"Give {choices}, or remove it.")
        return
    ((service, keys),) = dns.chosen().items()
    if not (endpoint and isinstance(endpoint.host, str)):
        remedy = f"Set `apiServer.endpoint: api.{keys.domain}`."
        source.error(("dns",), "there is no name to make records for", remedy)
    elif not f".{endpoint.host}".endswith(f".{keys.domain}"):
        message = f"the endpoint {endpoint.host} is not in {keys.domain}"
        source.error(("dns", service, "domain"), message, "Give the zone that holds the endpoint.")
