from typing import Annotated

from kubegen.inventory.sections.providers import DnsKeys, refusals
from kubegen.inventory.types.section import key
from kubegen.inventory.types.values import number


class DigitalOcean(DnsKeys):
    """DigitalOcean's DNS."""

    refused = refusals("DIGITALOCEAN_TOKEN", "token")

    ttl: Annotated[int, number(30, 604800)] = key(300, "In seconds.")
