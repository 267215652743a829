"""Describe a file of secrets in the repository, as far as it can be known without an identity."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from kubegen.inventory.reader.source import KeyPath
from kubegen.support.files import with_unix_line_ends

# Decrypted files are in this folder, both among a node's keys and in the key store.
FOLDER = "decrypted"

Content = Literal["objects", "values", "login", "key", "text"]
Part = Literal["control-plane", "kubelet", "etcd", "all"]

_AGE = (b"age-encryption.org/", b"-----BEGIN AGE ENCRYPTED FILE-----")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_SOPS_MAC = rb"""mac["']? *[:=] *["']?ENC\["""
_SOPS_FORMATS = {"yaml": rb"(?m)^sops:", "ini": rb"(?m)^\[sops\]", "dotenv": rb"(?m)^sops_mac="}


@dataclass(frozen=True)
class Ciphertext:
    file: Path
    format: str
    """This is `age`, or one of sops' formats."""
    content: bytes = field(repr=False)

    @classmethod
    def of(cls, file: Path, content: bytes) -> "Ciphertext | None":
        """Return None if this is not encrypted."""
        if content.startswith(_AGE[0]):
            return cls(file, "age", content)
        text = with_unix_line_ends(content.removeprefix(_BYTE_ORDER_MARK))
        if is_age(text):
            return cls(file, "age", text.strip() + b"\n")
        kind = _sops_format(file, text) if b"ENC[" in text and re.search(_SOPS_MAC, text) else None
        return cls(file, kind, text) if kind else None

    @classmethod
    def at(cls, file: Path) -> "Ciphertext | None":
        """Read a file if it is encrypted. Leave a pipe unread, and an unreadable file to whoever needs it."""
        with suppress(OSError):
            return cls.of(file, file.read_bytes()) if file.is_file() else None
        return None

    @property
    def path(self) -> str:
        """Return where a node has it. A change gives a new path, so a rollback finds the old file."""
        name = re.sub(r"[^\w.-]", "_", self.file.name[-60:], flags=re.ASCII)
        return f"{FOLDER}/{hashlib.sha256(self.content).hexdigest()[:12]}-{name}"


@dataclass(frozen=True)
class Use:
    """The inventory's key `at` names this encrypted file."""

    at: KeyPath
    ciphertext: Ciphertext
    holds: Content
    needed_by: Part


def is_age(content: bytes) -> bool:
    return content.lstrip().startswith(_AGE)


def _sops_format(file: Path, text: bytes) -> str | None:
    """Go by the content, since `sops -e a.yaml > a.yaml.enc` leaves no trace of the format in the name."""
    with suppress(ValueError):
        if isinstance(data := json.loads(text), dict) and "sops" in data:
            return "binary" if data.keys() == {"data", "sops"} and file.suffix != ".json" else "json"
    return next((name for name, pattern in _SOPS_FORMATS.items() if re.search(pattern, text)), None)
