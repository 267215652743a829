"""Read the operators' SSH public keys. A damaged one would lock them out, so each is loaded."""

import re
from collections.abc import Sequence

from kubegen.inventory.levels import ListedNode
from kubegen.inventory.reader import limits
from kubegen.inventory.reader.source import Source
from kubegen.inventory.types.values import Invalid

_MAX_BYTES = 1 << 20
# sshd takes neither DSA keys nor, in this place, certificates.
_UNUSABLE = r"ssh-dss|.*-cert-"
_LOOKS_LIKE_A_KEY = r"(^|\s)(ssh|ecdsa|sk)-\S+\s|^AAAA|PRIVATE KEY"
_REMEDY = "Give the whole line of a file such as ~/.ssh/id_ed25519.pub, without options."


def read(source: Source, nodes: Sequence[ListedNode]) -> dict[str, tuple[str, ...]]:
    """Return the keys behind each entry of an `ssh.authorizedKeys`."""
    keys: dict[str, tuple[str, ...]] = {}
    weights, written = {}, 0
    for node in nodes:
        for index, entry in enumerate(node.settings.ssh.authorized_keys):
            if entry not in keys:
                try:
                    is_key = re.search(_LOOKS_LIKE_A_KEY, entry)
                    keys[entry] = _keys(entry) if is_key else _from_file(source, entry)
                except Invalid as error:
                    keys[entry] = ()
                    at = node.origin(source, "ssh", "authorizedKeys")
                    source.error((*at, index), str(error), error.remedy)
                weights[entry] = limits.weight(list(keys[entry]))
            written += weights[entry]
        if written > limits.MAX_OUTPUT_VALUES:
            source.abort(node.origin(source, "ssh", "authorizedKeys"), *limits.TOO_LARGE)
    return keys


def _from_file(source: Source, written: str) -> tuple[str, ...]:
    file = source.beside(written)
    try:
        with file.open("rb") as stream:
            return _keys(stream.read(_MAX_BYTES).decode("utf-8-sig", errors="replace"))
    except OSError as error:
        message = f"cannot read {file}: {error.strerror}"
        raise Invalid(message, "Paths are relative to the inventory.") from None
    except Invalid as error:
        raise Invalid(f"in {file}, {error}", error.remedy) from None


def _keys(text: str) -> tuple[str, ...]:
    """Parse one key on each line. No message repeats the text, which may be a secret."""
    if "PRIVATE KEY" in text:
        raise Invalid("this is a private key", "Give the public key, the .pub file.")
    keys = []
    for number, line in enumerate(text.splitlines(), 1):
        if not (words := line.split()) or words[0].startswith("#"):
            continue
        if len(words) < 2 or not _is_whole(words[0], words[1]) or not "".join(words).isprintable():
            raise Invalid(f"line {number} is not a whole SSH public key", _REMEDY)
        keys.append(" ".join(words))
    if not keys:
        raise Invalid("there is no key", _REMEDY)
    return tuple(keys)


def _is_whole(kind: str, encoded: str) -> bool:
    # Most inventories have no such key, and need not wait for this import.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_ssh_public_key

    try:
        return not re.match(_UNUSABLE, kind) and bool(load_ssh_public_key(f"{kind} {encoded}".encode()))
    except (ValueError, UnsupportedAlgorithm, NotImplementedError):
        return False
