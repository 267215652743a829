"""Encrypt and decrypt with the `age` program."""

import base64
import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from kubegen.errors import KubegenError
from kubegen.support import process

_NO_IDENTITY = (
    "Name your identity in $KUBEGEN_IDENTITY, and have its public key in `keys.recipients`. "
    "`kubegen render --no-keys` works without one."
)


def identities() -> list[Path]:
    if named := os.environ.get("KUBEGEN_IDENTITY"):
        return [Path(path) for path in named.split(os.pathsep)]
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    usual = [config / "sops/age/keys.txt", config / "age/keys.txt"]
    usual += [Path.home() / ".ssh" / name for name in ("id_ed25519", "id_rsa")]
    return [path for path in usual if path.is_file()]


def encrypt(plain: bytes, recipients: Iterable[str]) -> bytes:
    flags = (f"--recipient={recipient}" for recipient in recipients)
    return process.run(["age", "--encrypt", *flags], stdin=plain).stdout


def decrypt_file(sealed: Path, plain: Path, what: str, remedy: str) -> None:
    decrypt(b"", what, remedy, f"--output={plain}", str(sealed.absolute()))


def decrypt(sealed: bytes, what: str, remedy: str = _NO_IDENTITY, *words: str) -> bytes:
    paths = identities()
    flags = (f"--identity={path}" for path in paths)
    result = process.run(["age", "--decrypt", *flags, *words], stdin=sealed, check=False)
    if result.returncode:
        reason = result.stderr.decode(errors="replace").partition("\n")[0].removeprefix("age: error: ")
        tried = ", ".join(map(str, paths)) or "no identity at all"
        raise KubegenError(f"cannot decrypt {what} with {tried}: {reason}", remedy)
    return result.stdout


def tag(ssh_key: str) -> str:
    """Return the name that a ciphertext's header gives this recipient."""
    digest = hashlib.sha256(base64.b64decode(ssh_key.split()[1] + "==")).digest()
    return base64.b64encode(digest[:4]).decode().rstrip("=")


def sole_ssh_recipient(sealed: bytes) -> str | None:
    """Return the tag of the one SSH key that opens this, if nothing else does."""
    match re.findall(rb"(?m)^-> (\S+) ?(\S*)", sealed.partition(b"\n--- ")[0]):
        case [(b"ssh-ed25519" | b"ssh-rsa", bytes(recipient))]:
            return recipient.decode(errors="replace")
    return None
