"""The operators' SSH public keys. A damaged one would lock them out, so each is taken apart."""

import base64
import re
from collections.abc import Sequence

from kubegen.inventory.levels import ListedNode, refuse_output
from kubegen.inventory.reader import limits
from kubegen.inventory.reader.source import Source
from kubegen.inventory.types.values import Invalid

_MAX_BYTES = 1 << 20
# How many strings make up a key of each type, its type's name among them.
_FIELDS = {
    "ssh-ed25519": 2,
    "ssh-rsa": 3,
    **{f"ecdsa-sha2-nistp{bits}": 3 for bits in (256, 384, 521)},
    "sk-ssh-ed25519@openssh.com": 3,
    "sk-ecdsa-sha2-nistp256@openssh.com": 4,
}
_LOOKS_LIKE_A_KEY = re.compile(r"(^|\s)(ssh|ecdsa|sk)-\S+\s|^AAAA|PRIVATE KEY")
_REMEDY = "Give the whole line of a file such as ~/.ssh/id_ed25519.pub, without options."


def read(source: Source, nodes: Sequence[ListedNode]) -> dict[str, tuple[str, ...]]:
    """The keys behind each entry of an `ssh.authorizedKeys`."""
    keys: dict[str, tuple[str, ...]] = {}
    weights, written = {}, 0
    for node in nodes:
        for index, entry in enumerate(node.settings.ssh.authorized_keys):
            if entry not in keys:
                try:
                    keys[entry] = (
                        _keys(entry) if _LOOKS_LIKE_A_KEY.search(entry) else _from_file(source, entry)
                    )
                except Invalid as error:
                    keys[entry] = ()
                    at = node.origin(source, "ssh", "authorizedKeys")
                    source.error((*at, index), str(error), error.remedy)
                weights[entry] = limits.weight(list(keys[entry]))
            written += weights[entry]
        if written > limits.MAX_OUTPUT_VALUES:
            refuse_output(source, node.origin(source, "ssh", "authorizedKeys"))
    return keys


def _from_file(source: Source, written: str) -> tuple[str, ...]:
    file = source.beside(written)
    try:
        with file.open("rb") as stream:
            return _keys(stream.read(_MAX_BYTES).decode("utf-8-sig", errors="replace"))
    except OSError as error:
        raise Invalid(
            f"cannot read {file}: {error.strerror}", "Paths are relative to the inventory."
        ) from None
    except Invalid as error:
        raise Invalid(f"in {file}, {error}", error.remedy) from None


def _keys(text: str) -> tuple[str, ...]:
    """No message repeats the text, which may be a secret."""
    if "PRIVATE KEY" in text:
        raise Invalid("this is a private key", "Give its public half, the .pub file.")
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
    try:
        rest = base64.b64decode(encoded, validate=True)
    except ValueError:
        return False
    fields = []
    while rest:
        end = 4 + int.from_bytes(rest[:4])
        if end > len(rest):
            return False
        fields.append(rest[4:end])
        rest = rest[end:]
    return len(fields) == _FIELDS.get(kind) and fields[0] == kind.encode()
