"""etcd's scheduled snapshots."""

import shutil
from typing import Annotated

from kubegen.inventory.types.section import Section, key
from kubegen.inventory.types.values import Invalid, number, scalar, shown
from kubegen.support import process


def calendar(value: str) -> str:
    """systemd is the judge. Where this machine has none, the node's own refuses the switch."""
    is_text = value.isprintable() and value.strip() and "%" not in value  # it goes into a unit
    ask = ["systemd-analyze", "calendar", "--", value]
    if is_text and not (shutil.which(ask[0]) and process.run(ask, check=False).returncode):
        return value
    remedy = "Write it like hourly, `*:0/15` or `Mon..Fri 03:00`; cron's spelling does not work."
    raise Invalid(f"{shown(value)} is not a systemd calendar expression", remedy)


class Snapshots(Section):
    schedule: Annotated[str, scalar(calendar)] | None = key(
        None, "A systemd calendar expression; every six hours unless given."
    )
    keep: Annotated[int, number(1, 10000)] | None = key(None, "How many each member keeps; 12 unless given.")
