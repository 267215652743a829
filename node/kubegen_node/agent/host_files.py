"""Read the files of secrets that the state names, and keep their contents out of messages."""

import json
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import yaml

_SHORTEST_SECRET = 4
_LONGEST_MESSAGE = 2000
_PUBLIC_FIELDS = ("apiVersion", "kind", "metadata", "type")
_known_secrets: set[str] = set()


def locate(file: str) -> Path:
    """Resolve a relative path among the node's keys. For a plan, kubegen lends those still to come."""
    lent = Path(os.environ.get("LENT_DIR", "/var/empty"), file)
    return lent if os.access(lent, os.F_OK) else Path(os.environ.get("KEY_DIR", ""), file)


def read(file: str) -> bytes:
    content = locate(file).read_bytes()
    _known_secrets.update(secrets_in(content))
    return content


def redact(message: str) -> str:
    """Remove the secrets that have been read, since Helm and the API server quote what they refuse."""
    quoted = sorted((secret for secret in tuple(_known_secrets) if secret in message), key=len, reverse=True)
    if quoted:
        message = re.sub("|".join(map(re.escape, quoted)), "[removed]", message)
    return message[:_LONGEST_MESSAGE]


@lru_cache(256)
def secrets_in(content: bytes) -> frozenset[str]:
    """Return each value in a YAML file, a login or an INI file, in each form that a message may give it."""
    text = content.decode(errors="replace")
    try:
        documents = list(yaml.load_all(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)))
    except yaml.YAMLError:
        documents = []
    values = set(_values(documents))
    if not any(isinstance(document, dict) for document in documents):
        values |= {re.sub(r"^[^:=]*[:=]", "", line) for line in text.splitlines()}
    for value in tuple(values):
        with suppress(ValueError):
            values.add(b64decode(value, validate=True).decode())
    parts = {part.strip() for value in values for part in (value, *value.splitlines())}
    return frozenset(
        form
        for part in parts | values
        if len(part.strip()) >= _SHORTEST_SECRET and part not in ("true", "false", "null")
        for form in (part, " ".join(part.split()), json.dumps(part)[1:-1], b64encode(part.encode()).decode())
    )


def _values(data: object) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, list):
        for item in data:
            yield from _values(item)
    elif isinstance(data, dict):
        yield from _values([data[key] for key in data if "kind" not in data or key not in _PUBLIC_FIELDS])
