"""Install the keys that came with a system, unless the node has those very files or newer ones."""

import hashlib
import io
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kubegen_node import files, process
from kubegen_node.keys import epoch
from kubegen_node.keys.epoch import Epoch
from kubegen_node.process import Refusal


@dataclass(frozen=True)
class Settings(epoch.Settings):
    source: Path
    identities: list[str] | None
    """These may decrypt `source`. Without them, another tool has done that."""


def main(settings: Settings) -> None:
    try:
        archive = _read(settings)
        contents = unpack(archive)
    except (Refusal, OSError, tarfile.TarError) as error:
        remedy = "After a change of the host key, set `ssh.hostKey` and render again."
        raise Refusal(f"{error}\nCannot read {settings.source}. {remedy}") from None
    if not (offered := Epoch.parse(contents.get(epoch.FILE))):
        raise Refusal(
            f"{settings.source} is no set of keys. Make it with `kubegen keys export NODE --tar FILE`."
        )
    try:
        epoch.require_current(settings, offered)
    except Refusal as refusal:  # a rollback brings an old ciphertext, and the node goes on with what it has
        return print(refusal)

    keys = settings.key_dir
    if _holds(
        keys, {name: hashlib.sha256(data).hexdigest() for name, data in contents.items() if name != ".sums"}
    ):
        return None
    is_whole = _holds(keys, {name: digest for digest, name in files.rows(keys / ".current/.sums")})
    if is_whole and is_older(offered, epoch.read(keys / epoch.FILE)):
        return print(
            "Not installing the keys that came with this system: this node has had newer ones, "
            "or was removed since. `kubegen keys push` installs the key store's."
        )
    process.run("kubegen-keys-install", keys, stdin=archive)
    return None


def is_older(offered: Epoch, own: Epoch | None) -> bool:
    return bool(
        own
        and own.cluster == offered.cluster
        and (offered.number, offered.revision) < (own.number, own.revision)
    )


def unpack(archive: bytes) -> dict[str, bytes]:
    """Return a tar archive's plain files, less any whose path would lead out of a folder."""
    with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as tar:
        safe = (entry for entry in tar if entry.isfile() and not {"", ".."} & set(entry.name.split("/")))
        return {entry.name: file.read() for entry in safe if (file := tar.extractfile(entry))}


def _read(settings: Settings) -> bytes:
    if settings.identities is None:
        return settings.source.read_bytes()
    present = (f"--identity={file}" for file in settings.identities if files.has_content(Path(file)))
    return process.checked(process.capture("age", "--decrypt", *present, settings.source))


def _holds(folder: Path, digests: Mapping[str, str]) -> bool:
    found = {
        name: hashlib.sha256((folder / name).read_bytes()).hexdigest()
        for name in digests
        if (folder / name).is_file()
    }
    return bool(digests) and found == digests
