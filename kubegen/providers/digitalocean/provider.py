from collections.abc import Iterable
from dataclasses import dataclass

from kubegen.providers.base import DnsRecord, DnsService
from kubegen.providers.digitalocean.keys import DigitalOcean
from kubegen.providers.tofu import File, Pin

PIN = Pin("digitalocean", "digitalocean/digitalocean", "2.99.1")


@dataclass(frozen=True)
class DigitalOceanDns(DnsService):
    keys: DigitalOcean

    def resources(self, host: str, records: Iterable[DnsRecord]) -> File:
        tofu, zone = File(), self.keys.domain
        tofu.use(PIN)
        shared = {"domain": zone, "name": host.removesuffix(zone).removesuffix(".") or "@"}
        for label, kind, value in records:
            tofu.resource("digitalocean_record", label, **shared, type=kind, value=value, ttl=self.keys.ttl)
        return tofu
