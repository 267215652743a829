"""Take secrets out of logs. A program may log anything, and a probe's output is an Event."""

import base64
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from kubegen import secrecy
from kubegen_node.agent.host_files import secrets_in

# Shorter values, and shorter lines of a file, are mostly ordinary words.
_SHORTEST_VALUE = 6
_SHORTEST_LINE = 16
_KEY_IN_A_FILE = re.compile(rb"[A-Za-z0-9+/]{32,}=*")
# In these types of Secret, all but one entry is public.
_SOLE = {"kubernetes.io/service-account-token": "token", "bootstrap.kubernetes.io/token": "token-secret"}
_JOURNAL_LINE = re.compile(r"(?P<head>\S+ \S+ (?P<program>[^\s\[:]+)(\[\d+\])?: )(?P<text>.*)")
# Of a structured line, these are the parts that stand in the program's source.
_FIXED_PART = re.compile(
    r'[IWEF]\d{4} [\d:.]+ +\d+ [\w.]+:\d+\]( "[^"\\]*"(?= \w+=|$))?|time="[^"]*" level=\w+'
)


def outline(journal: str) -> str:
    """Keep only what cannot quote a Secret: systemd's lines, and when and where the program logged."""
    lines = []
    for match in filter(None, map(_JOURNAL_LINE.fullmatch, journal.splitlines())):
        if match["program"] == "systemd":
            lines.append(match[0])
        elif fixed := _FIXED_PART.match(match["text"]):
            lines.append(f"{match['head']}{fixed[0]}" + (f" {secrecy.MARK}" * (fixed[0] != match["text"])))
    return "".join(f"{line}\n" for line in lines)


class Censor:
    """It knows keys and tokens by their form, and other secrets once it has learnt them."""

    def __init__(self) -> None:
        self._known: set[str] = set()

    def learn_keys(self, files: Mapping[str, bytes]) -> None:
        for content in (content for content in files.values() if b"-----BEGIN" not in content):
            self._known.update(word.decode() for word in _KEY_IN_A_FILE.findall(content))

    def learn_files(self, contents: Iterable[bytes]) -> None:
        for content in contents:
            self._known.update(value for value in secrets_in(content) if len(value) >= _SHORTEST_VALUE)

    def learn_secrets(self, secrets: Iterable[Mapping[str, Any]]) -> None:
        for secret in secrets:
            sole = _SOLE.get(secret.get("type", ""))
            for key, encoded in (secret.get("data") or {}).items():
                value = base64.b64decode(encoded or "").decode(errors="replace").strip()
                if len(value) >= _SHORTEST_VALUE and sole in (None, key):
                    lines = map(str.strip, value.splitlines())
                    for text in (value, *(line for line in lines if len(line) >= _SHORTEST_LINE)):
                        self._known |= {text, json.dumps(text, ensure_ascii=False)[1:-1]}
                    self._known.add(encoded)

    def __call__(self, text: str) -> str:
        return secrecy.censored(text, self._known)
