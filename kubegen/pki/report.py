"""Report the state of every certificate in the store."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from kubegen.pki import certificates, deliveries, grants
from kubegen.pki.catalogue import client_ca
from kubegen.pki.issuing import Keyring

UNDELIVERED = "it was reissued, and has not been exported or seen on its node"


@dataclass(frozen=True)
class Row:
    node: str | None
    certificate: str
    expires: datetime | None
    attention: str | None
    delivered: bool | None = None  # whether its node has this very one; None if it stays in the store

    @property
    def state(self) -> str:
        return self.attention or ("new, not delivered yet" if self.delivered is False else "ok")


def rows(keyring: Keyring) -> Iterator[Row]:
    now = keyring.now
    for name, ca in keyring.authority.cas.items():
        attention = None
        if keyring.check_ca_start(name):
            attention = f"it is not valid until {ca.validity.start:%Y-%m-%d}"
        elif certificates.expiring(ca.certificate, now):
            attention = f"it {'expired' if ca.expires <= now else 'expires'} on {ca.expires:%Y-%m-%d}"
        yield Row(None, name, ca.expires, attention)
    given = {node.name: deliveries.last(keyring.store, node.name) for node in keyring.cluster.nodes}
    for finding in keyring.inspect():
        last, file = given[finding.node], f"{finding.leaf.path}.pem"
        stored = deliveries.digests({file: keyring.store.read(f"{finding.path}.pem") or b""})
        same = last is not None and last.get(file) == stored[file]
        delivered = same and deliveries.ASSUMED not in (last or ())
        attention = finding.fault or (UNDELIVERED if last is not None and not same else None)
        yield Row(finding.node, finding.leaf.path, finding.expires, attention, delivered)
    trusted = set(map(certificates.fingerprint, keyring.authority.trusted(client_ca(keyring.cluster.spec))))
    for grant in grants.current(keyring.store, now):
        if grant.ca in trusted:
            yield Row(None, str(grant), grant.expires, None)
