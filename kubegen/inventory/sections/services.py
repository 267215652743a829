"""Define the keys for what runs on the hosts beside Kubernetes, such as etcd's snapshots and Tailscale."""

import re
import shutil
from typing import Annotated, ClassVar

from kubegen.inventory.sections import owned
from kubegen.inventory.types import values
from kubegen.inventory.types.freeform import Json, settings_without
from kubegen.inventory.types.section import Section, key
from kubegen.inventory.types.values import Invalid, Many, SecretFile, matching, number, scalar, shown
from kubegen.support import process

_BY_FILE = "It would enter the Nix store. Put it in an encrypted file, and name that in `{}`."

_IF_NO_HOST = 'Write it like docker.io, example.org:5000 or "*".'
RegistryHost = Annotated[str, matching(rf"{values.HOST_AND_PORT}|\*", "a registry's host", _IF_NO_HOST)]
_IF_NO_MIRROR = "Write it like https://mirror.example.org. A login goes into its own `credentialsFile`."
Mirror = Annotated[str, matching(rf"https?://{values.HOST_AND_PORT}(/[\w./-]*)?", "a mirror", _IF_NO_MIRROR)]
K3sComponent = Annotated[
    str, values.choice("coredns", "local-storage", "metrics-server", "runtimes", "servicelb", "traefik")
]


class Registry(Section):
    refused = dict.fromkeys(("username", "password", "auth"), _BY_FILE.format("credentialsFile"))

    mirrors: Many[Mirror] = key((), "Tried in order, before the registry itself.")
    ca: values.LocalPath | None = key(None, "A file with the CA of the registry and its mirrors.")
    credentials_file: SecretFile | None = key(None, "A secret file that holds `user:password`.")


class Tailscale(Section):
    refused: ClassVar = {"authKey": _BY_FILE.format("authKeyFile")}

    auth_key_file: SecretFile = key(..., "A secret file that holds the key.")
    extra_up_flags: Many[values.Text] = key((), "More flags for `tailscale up`, at the first login.")


class K3s(Section):
    disable: Many[K3sComponent] = key((), "Packaged components to leave out.")
    settings: Annotated[Json, settings_without(owned.K3S_SETTINGS)] = key(
        {}, "k3s' config.yaml. Agents get only the keys that they know."
    )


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
    return value if value == "all" else values.whole_number(1, 100000)(value)


Schedule = Annotated[str, scalar(calendar)]


class Upload(Section):
    refused = dict.fromkeys(("config", "accessKey", "secretKey", "password"), _BY_FILE.format("configFile"))

    to: Annotated[str, scalar(_remote)] = key(..., "An rclone remote and a folder on it, as `remote:folder`.")
    config_file: SecretFile = key(..., "A secret file with rclone's configuration.")
    recipients: Many[values.LocalPath] = key(
        (), "age or SSH public keys, or files of them; `keys.recipients` by default."
    )
    keep: Annotated[int | str, scalar(_count_or_all)] | None = key(
        None, "How many uploads to keep for each member, or `all`; 60 by default."
    )


class Snapshots(Section):
    schedule: Schedule | None = key(None, "A systemd calendar expression; every six hours by default.")
    keep: Annotated[int, number(1, 10000)] | None = key(None, "How many each member keeps; 12 by default.")
    upload: Upload | None = key(None, "Where to upload each snapshot, encrypted.")
