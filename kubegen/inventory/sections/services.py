"""Defines the keys for what runs beside the cluster, on its hosts."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

from kubegen.inventory.sections import owned
from kubegen.inventory.types.freeform import Json, settings_without
from kubegen.inventory.types.section import Section, key
from kubegen.inventory.types.values import DNS_NAME, LocalPath, Many, SecretFile, Text, choice, matching

_HOST = rf"({DNS_NAME}|\[[0-9a-f:]+\])(:[0-9]{{1,5}})?"
_BY_FILE = "It would enter the Nix store. Put it in an encrypted file, and name that in `{}`."

RegistryHost = Annotated[
    str, matching(rf"{_HOST}|\*", "a registry's host", 'Write it like docker.io, example.org:5000 or "*".')
]
_IF_NO_MIRROR = "Write it like https://mirror.example.org. A login goes into its own `credentialsFile`."
Mirror = Annotated[str, matching(rf"https?://{_HOST}(/[\w./-]*)?", "a mirror", _IF_NO_MIRROR)]
K3sComponent = Annotated[
    str, choice("coredns", "local-storage", "metrics-server", "runtimes", "servicelb", "traefik")
]


class Registry(Section):
    refused: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("username", "password", "auth"), _BY_FILE.format("credentialsFile")
    )

    mirrors: Many[Mirror] = key((), "Tried in order, before the registry itself.")
    ca: LocalPath | None = key(None, "A file with the CA of the registry and its mirrors.")
    credentials_file: SecretFile | None = key(None, "A secret file that holds `user:password`.")


class Tailscale(Section):
    refused: ClassVar[Mapping[str, str]] = {"authKey": _BY_FILE.format("authKeyFile")}

    auth_key_file: SecretFile = key(..., "A secret file that holds the key.")
    extra_up_flags: Many[Text] = key((), "More flags for `tailscale up`, at the first login.")


class K3s(Section):
    disable: Many[K3sComponent] = key((), "Packaged components to leave out.")
    settings: Annotated[Json, settings_without(owned.K3S_SETTINGS)] = key(
        {}, "k3s' config.yaml. Agents get only the keys that they know."
    )
