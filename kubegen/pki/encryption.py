"""Write the API server's EncryptionConfiguration, and read the mark on a ciphertext in etcd."""

import base64
import json
import re
from collections.abc import Mapping
from typing import NamedTuple, Self

from kubegen.inventory.types.freeform import Json

PLAIN: Json = {"identity": {}}

_MARK = re.compile(rb"k8s:enc:(\w+):v[0-9]+:([^:]+):")


class Mark(NamedTuple):
    """A mark names the key that has encrypted a value."""

    provider: str
    key: str

    @classmethod
    def on(cls, value: bytes) -> Self | None:
        match = _MARK.match(value)
        return cls(match[1].decode(), match[2].decode(errors="replace")) if match else None

    def __str__(self) -> str:
        return f"the {self.provider} key {self.key!r}"


def provider(kind: str, keys: Mapping[str, bytes]) -> Json:
    listed = [{"name": name, "secret": base64.b64encode(key).decode()} for name, key in keys.items()]
    return {kind: {"keys": listed}}


def configuration(providers: Mapping[str, list[Json]]) -> bytes:
    """Return the file's content. Of each resource's providers, the first writes and all read."""
    content = {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": [{"resources": [name], "providers": own} for name, own in providers.items()],
    }
    return (json.dumps(content, indent=2) + "\n").encode()
