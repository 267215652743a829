"""Defines the keys for etcd's scheduled snapshots, and for where they are sent."""

import re
import shutil
from typing import Annotated, ClassVar

from kubegen.inventory.types.section import Section, key
from kubegen.inventory.types.values import (
    Invalid,
    LocalPath,
    Many,
    SecretFile,
    number,
    scalar,
    shown,
    whole_number,
)
from kubegen.support import process


def calendar(value: str) -> str:
    """Have systemd validate a schedule. If this machine has none, the node's own refuses the switch."""
    is_text = value.isprintable() and value.strip() and "%" not in value  # It goes into a unit.
    ask = ["systemd-analyze", "calendar", "--", value]
    if is_text and not (shutil.which(ask[0]) and process.run(ask, check=False).returncode):
        return value
    remedy = "Write it like hourly, `*:0/15` or `Mon..Fri 03:00`; cron's spelling does not work."
    raise Invalid(f"{shown(value)} is not a systemd calendar expression", remedy)


def _remote(value: str) -> str:
    if value.isprintable() and re.fullmatch(r"\w[\w .+@-]*:(?!//).*", value):
        return value
    # The value is not quoted, since rclone's other ways to name a remote can hold a password.
    remedy = "Write it like backups:prod/etcd, and define `[backups]` in `configFile`."
    raise Invalid("this is not the name of one of rclone's remotes, with a folder there", remedy)


def _count_or_all(value: str) -> int | str:
    return value if value == "all" else whole_number(1, 100000)(value)


Schedule = Annotated[str, scalar(calendar)]


class Upload(Section):
    refused: ClassVar = dict.fromkeys(
        ("config", "accessKey", "secretKey", "password"),
        "It would enter the Nix store. Put it in an encrypted file, and name that in `configFile`.",
    )

    to: Annotated[str, scalar(_remote)] = key(..., "An rclone remote and a folder on it, as `remote:folder`.")
    config_file: SecretFile = key(..., "A secret file with rclone's configuration.")
    recipients: Many[LocalPath] = key(
        (), "age or SSH public keys, or files of them; `keys.recipients` by default."
    )
    keep: Annotated[int | str, scalar(_count_or_all)] | None = key(
        None, "How many uploads to keep for each member, or `all`; 60 by default."
    )


class Snapshots(Section):
    schedule: Schedule | None = key(None, "A systemd calendar expression; every six hours by default.")
    keep: Annotated[int, number(1, 10000)] | None = key(None, "How many each member keeps; 12 by default.")
    upload: Upload | None = key(None, "Where to upload each snapshot, encrypted.")
