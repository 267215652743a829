"""The ledger lists what kubegen has put into the cluster. It is part of the record, compressed to fit there.

Everything is noted before it is created, and forgotten only after it is gone. So a pass may die anywhere.
"""

import base64
import gzip
import json
from collections.abc import Iterable
from dataclasses import astuple, dataclass

from kubegen_node.agent.api import ApiError, Json
from kubegen_node.agent.objects import Reference, identities, uid
from kubegen_node.agent.record import LockedRecord, Record
from kubegen_node.agent.releases import origin

_FORMAT = 1


@dataclass
class Orphan:
    """kubegen created it, and it may no longer be listed. `loose` stores the fields in this order."""

    reference: Reference
    origin: str
    retained: bool = False  # It holds data, so only `kubegen prune` deletes it.
    in_use: bool = False  # A listed object needs it, without listing it.


class Ledger:
    def __init__(self, record: Record):
        packed = record.object.get("binaryData", {}).get("ledger")
        stored = json.loads(gzip.decompress(base64.b64decode(packed))) if packed else {}
        if stored.get("format", _FORMAT) > _FORMAT:
            raise ApiError("a newer kubegen has written the list of applied objects. Upgrade kubegen")
        self.manifests: dict[str, set[Reference]] = {}
        # These releases, by name and namespace, go when their lines do.
        self.releases: set[tuple[str, str]] = set(map(tuple, stored.get("releases", ())))
        self.once: dict[str, Json] = {}  # the installed charts that have `once`
        loose = stored.get("loose", {})
        self.orphans = {key: Orphan(Reference(*fields), *rest) for key, (fields, *rest) in loose.items()}
        self.succeeded: set[str] = set(stored.get("sound", ()))  # origins once applied without a problem
        self.failed = {Reference(*fields) for fields in stored.get("failed", ())}

        # The agents of 0.1.0 keep their lists in plain, and a rollback may bring them back at any time.
        for name, listed in (*stored.get("objects", {}).items(), *record.get("applied", {}).items()):
            self.manifests.setdefault(name, set()).update(Reference(*fields) for fields in listed)
        self.succeeded |= record.get("applied", {}).keys()
        for name, chart in record.get("charts", {}).items():
            if chart["once"]:
                self.once[name] = chart
            else:
                self.releases.add((name, chart["namespace"]))
                self.succeeded.add(origin(name))

    def references(self) -> list[Reference]:
        return [reference for listed in self.manifests.values() for reference in listed]

    def left_behind(self) -> dict[str, Reference]:
        """Return the orphans that hold data which nothing uses, by their uids."""
        retained = ((key, orphan) for key, orphan in self.orphans.items() if orphan.retained)
        return {key: orphan.reference for key, orphan in retained if not orphan.in_use}

    def add_orphan(self, live: Json, origin: str, *, retained: bool = False) -> None:
        self.orphans.setdefault(uid(live), Orphan(Reference.to(live), origin)).retained |= retained

    def adopt(self, references: Iterable[Reference]) -> None:
        listed = identities(references)
        orphans = self.orphans.items()
        self.orphans = {key: orphan for key, orphan in orphans if orphan.reference.identity not in listed}

    def save(self, record: LockedRecord) -> None:
        content = {
            "format": _FORMAT,
            "objects": {name: sorted(listed) for name, listed in self.manifests.items()},
            "releases": sorted(self.releases),
            "loose": {key: astuple(orphan) for key, orphan in self.orphans.items()},
            "sound": sorted(self.succeeded),
            "failed": sorted(self.failed),
        }
        packed = base64.b64encode(gzip.compress(json.dumps(content).encode(), compresslevel=6, mtime=0))
        # The plain lists are emptied, so that an older agent uninstalls nothing, with its data.
        record.write({"ledger": packed.decode()}, noted=record.get("digest"), applied={}, charts=self.once)
