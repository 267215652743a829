"""etcd's scheduled snapshots."""

import re
from typing import Annotated

from kubegen.inventory.types.section import Section, key
from kubegen.inventory.types.values import Invalid, number, scalar, shown

_WORDS = "minutely|hourly|daily|weekly|monthly|quarterly|semiannually|yearly|annually"
_DAY = "(?:mon(?:day)?|tue(?:sday)?|wed(?:nesday)?|thu(?:rsday)?|fri(?:day)?|sat(?:urday)?|sun(?:day)?)"
_ITEM = r"[0-9]{1,4}(?:\.\.[0-9]{1,4})?(?:/[1-9][0-9]?)?"
_FIELD = rf"\*|{_ITEM}(?:,{_ITEM})*"
_CALENDAR = re.compile(
    rf"(?:(?:{_WORDS}) |(?:{_DAY}(?:(?:,|\.\.){_DAY})* )?"
    rf"(?:(?:(?P<year>{_FIELD})-)?(?P<month>{_FIELD})[-~](?P<day>{_FIELD}) )?"
    rf"(?:(?P<hour>{_FIELD}):(?P<minute>{_FIELD})(?::(?P<second>{_FIELD}))? )?)"
    r"(?<= )(?:UTC |[A-Z]+(?:/[A-Z][\w+-]*)+ )?",
    re.IGNORECASE | re.ASCII,
)
_LIMITS = {
    "year": (1970, 2199),
    "month": (1, 12),
    "day": (1, 31),
    "hour": (0, 23),
    "minute": (0, 59),
    "second": (0, 59),
}


def calendar(value: str) -> str:
    """systemd ignores a timer that it cannot read, and no snapshot would ever be taken."""
    found = _CALENDAR.fullmatch(f"{value} ")
    if found and all(_within(found[name] or "*", *limits) for name, limits in _LIMITS.items()):
        return value
    remedy = "Write it like hourly, `*:0/15` or `Mon..Fri 03:00`; cron's spelling does not work."
    raise Invalid(f"{shown(value)} is not a systemd calendar expression", remedy)


def _within(field: str, low: int, high: int) -> bool:
    for item in () if field == "*" else field.split(","):
        span, _, step = item.partition("/")
        first, _, last = span.partition("..")
        if not low <= int(first) <= int(last or int(first) + int(step or 0)) <= high:
            return False
    return True


class Snapshots(Section):
    schedule: Annotated[str, scalar(calendar)] | None = key(
        None, "A systemd calendar expression; every six hours unless given."
    )
    keep: Annotated[int, number(1, 10000)] | None = key(None, "How many each member keeps; 12 unless given.")
