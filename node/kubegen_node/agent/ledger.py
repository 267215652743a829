"""What kubegen has put into the cluster. It is part of the record, and is compressed to fit there.

Everything is noted before it is created, and forgotten only after it is gone. So a pass may die anywhere.
"""

import base64
import gzip
import json
from collections.abc import Iterable
from dataclasses import astuple, dataclass

from kubegen_node.agent.api import ApiError, Json
from kubegen_node.agent.objects import Reference, identities, uid
from kubegen_node.agent.record import HeldRecord, Record

_FORMAT = 1


@dataclass
class Loose:
    """An object that kubegen has created, and that its manifest or chart may no longer list."""

    reference: Reference
    origin: str
    stays: bool = False
    """It holds data, so that only `kubegen prune` deletes it."""
    used: bool = False
    """A listed object needs it, without listing it."""

    @property
    def is_left_behind(self) -> bool:
        return self.stays and not self.used


class Ledger:
    def __init__(self, record: Record):
        packed = record.object.get("binaryData", {}).get("ledger")
        found = json.loads(gzip.decompress(base64.b64decode(packed))) if packed else {}
        if found.get("format", _FORMAT) > _FORMAT:
            raise ApiError("a newer kubegen has written the list of applied objects. Upgrade kubegen")
        self.objects: dict[str, set[Reference]] = {}
        """Those of each manifest."""
        self.releases: set[tuple[str, str]] = set(map(tuple, found.get("releases", ())))
        """The name and the namespace of each that goes when its line does."""
        self.once: dict[str, Json] = {}
        """The charts with `once` that have been installed."""
        self.loose = {
            key: Loose(Reference(*reference), *rest)
            for key, (reference, *rest) in found.get("loose", {}).items()
        }
        self.sound: set[str] = set(found.get("sound", ()))
        """The manifests and charts that have once been applied without a problem."""
        self.failed = {Reference(*fields) for fields in found.get("failed", ())}

        # The agents of 0.1.0 keep their lists in plain, and a rollback may bring them back at any time.
        for name, listed in (*found.get("objects", {}).items(), *record.get("applied", {}).items()):
            self.objects.setdefault(name, set()).update(Reference(*fields) for fields in listed)
        self.sound |= record.get("applied", {}).keys()
        for name, chart in record.get("charts", {}).items():
            if chart["once"]:
                self.once[name] = chart
            else:
                self.releases.add((name, chart["namespace"]))
                self.sound.add(f"chart {name}")

    def loosen(self, present: Json, origin: str, *, stays: bool = False) -> None:
        self.loose.setdefault(uid(present), Loose(Reference.to(present), origin)).stays |= stays

    def tighten(self, listed: Iterable[Reference]) -> None:
        """Forgets the loose objects that are listed again."""
        found = identities(listed)
        self.loose = {
            key: entry for key, entry in self.loose.items() if entry.reference.identity not in found
        }

    def save(self, record: HeldRecord) -> None:
        """The plain lists are emptied, so that an older agent uninstalls nothing, with its data."""
        content = {
            "format": _FORMAT,
            "objects": {name: sorted(listed) for name, listed in self.objects.items()},
            "releases": sorted(self.releases),
            "loose": {key: astuple(entry) for key, entry in self.loose.items()},
            "sound": sorted(self.sound),
            "failed": sorted(self.failed),
        }
        packed = gzip.compress(json.dumps(content).encode(), compresslevel=6, mtime=0)
        record.write(
            {"ledger": base64.b64encode(packed).decode()},
            noted=record.get("digest", None),
            applied={},
            charts=self.once,
        )
