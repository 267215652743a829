"""The ledger has a digest of each leaf as it was issued, so that later renders need not verify it again.

The digest covers the wanted identity, the CA and both files, so any change to one of them misses the ledger
and gets the full comparison. Losing the ledger costs only time.
"""

import hashlib
import json
from contextlib import suppress
from datetime import datetime

from kubegen.pki.catalogue import Leaf
from kubegen.pki.certificates import Pair, Validity

FILE = "issued.json"


class Ledger:
    def __init__(self, content: bytes | None, algorithm: str):
        self.algorithm = algorithm
        self.changed = False
        self.entries: dict[str, Validity] = {}
        with suppress(AttributeError, TypeError, ValueError):
            written = json.loads(content or b"{}").items()
            self.entries = {key: Validity(*map(datetime.fromisoformat, dates)) for key, dates in written}

    def look_up(self, leaf: Leaf, ca: Pair, certificate: bytes, key: bytes) -> Validity | None:
        return self.entries.get(self._digest(leaf, ca, certificate, key)) if self.entries else None

    def enter(self, leaf: Leaf, ca: Pair, certificate: bytes, key: bytes, validity: Validity) -> None:
        self.entries[self._digest(leaf, ca, certificate, key)] = validity
        self.changed = True

    def dump(self, now: datetime) -> bytes:
        current = {digest: validity for digest, validity in self.entries.items() if validity.end > now}
        return json.dumps(current, default=datetime.isoformat).encode()

    def _digest(self, leaf: Leaf, ca: Pair, certificate: bytes, key: bytes) -> str:
        wanted = (leaf.common_name, leaf.groups, leaf.usages, sorted(map(repr, leaf.names)), self.algorithm)
        return hashlib.sha256(b"\0".join((repr(wanted).encode(), ca.pem, certificate, key))).hexdigest()[:32]
