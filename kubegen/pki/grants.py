"""`granted.json` lists the users' certificates that are worth remembering, since nothing can revoke one."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from kubegen.errors import Problem
from kubegen.pki.store.directory import Store
from kubegen.support.tables import CONSTANTS

FILE = "granted.json"
MASTERS = "system:masters"
_REMEMBERED = timedelta(days=1)
_LONG = timedelta(days=30)
_REMEDY = "Only `kubegen keys rotate kubernetes-ca` ends it early."


class Grant(NamedTuple):
    user: str
    groups: Sequence[str]
    expires: datetime
    ca: str  # the fingerprint of the CA that signed it

    def __str__(self) -> str:
        return f"user {self.user}" + (f" in {', '.join(self.groups)}" if self.groups else "")


def is_admin(groups: Sequence[str]) -> bool:
    return MASTERS in groups or CONSTANTS["adminGroup"] in groups


def warnings(groups: Sequence[str], lifetime: timedelta) -> Iterator[Problem]:
    if MASTERS in groups:
        message = f"{MASTERS} may do anything, whatever RBAC says, and a certificate cannot be revoked"
        remedy = f"The group {CONSTANTS['adminGroup']} has the same rights, through RBAC. {_REMEDY}"
        yield Problem(message, remedy, warning=True)
    if lifetime > _LONG:
        message = f"this certificate lasts {lifetime.days} days, and cannot be revoked"
        yield Problem(message, _REMEDY, warning=True)


def current(store: Store, now: datetime) -> list[Grant]:
    entries = json.loads(store.read(FILE) or b"[]")
    grants = (Grant(**entry | {"expires": datetime.fromisoformat(entry["expires"])}) for entry in entries)
    return [grant for grant in grants if grant.expires > now]


def record(store: Store, grant: Grant, now: datetime) -> None:
    """Record it under the caller's lock. A day's access is not worth a change to a committed store."""
    if MASTERS in grant.groups or grant.expires - now > _REMEMBERED:
        entries = [kept._asdict() for kept in (*current(store, now), grant)]
        store.write({FILE: (json.dumps(entries, indent=2, default=datetime.isoformat) + "\n").encode()})
