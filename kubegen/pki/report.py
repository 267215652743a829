"""The state of every certificate in the store."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from kubegen.pki import certificates, deliveries
from kubegen.pki.issuing import Keyring

UNDELIVERED = "it was reissued, and has not been pushed or exported"


@dataclass(frozen=True)
class Row:
    node: str | None
    certificate: str
    expires: datetime | None
    attention: str | None
    delivered: bool | None = None
    """Whether its node has been given this very certificate; None for those that stay in the store."""

    @property
    def state(self) -> str:
        return self.attention or ("new, not delivered yet" if self.delivered is False else "ok")


def rows(keyring: Keyring) -> Iterator[Row]:
    now = keyring.now
    for name, ca in keyring.authority.cas.items():
        attention = None
        if certificates.expiring(ca.certificate, now):
            attention = f"it {'expired' if ca.expires <= now else 'expires'} on {ca.expires:%Y-%m-%d}"
        yield Row(None, name, ca.expires, attention)
    given = {node.name: deliveries.last(keyring.store, node.name) for node in keyring.cluster.nodes}
    for finding in keyring.survey():
        attention, delivered = finding.fault, None
        if finding.node:
            last, file = given[finding.node], f"{finding.leaf.path}.pem"
            stored = deliveries.digests({file: keyring.store.read(f"{finding.path}.pem") or b""})
            delivered = last is not None and last.get(file) == stored[file]
            if last is not None and not delivered:
                attention = attention or UNDELIVERED
        yield Row(finding.node, finding.leaf.path, finding.expires, attention, delivered)
