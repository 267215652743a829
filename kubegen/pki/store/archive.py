"""Pack files into a tar archive, and unpack them."""

import hashlib
import io
import tarfile
import time
from collections.abc import Mapping

from kubegen_node.keys.unseal import unpack as unpack


def pack(contents: Mapping[str, bytes]) -> bytes:
    """Return an archive that unpacks as root's, readable by nobody else."""
    buffer = io.BytesIO()
    folders = sorted({path.rpartition("/")[0] for path in contents} - {""})
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for path in (*folders, *contents):
            entry = tarfile.TarInfo(path)
            entry.mtime, entry.uname, entry.gname = int(time.time()), "root", "root"
            if path in contents:
                entry.mode, entry.size = 0o600, len(contents[path])
                tar.addfile(entry, io.BytesIO(contents[path]))
            else:
                entry.mode, entry.type = 0o700, tarfile.DIRTYPE
                tar.addfile(entry)
    return buffer.getvalue()


def sums(contents: Mapping[str, bytes]) -> bytes:
    """Return the files' digests as sha256sum reads them."""
    lines = (f"{hashlib.sha256(data).hexdigest()}  {path}\n" for path, data in contents.items())
    return "".join(lines).encode()


def key_set(contents: Mapping[str, bytes]) -> bytes:
    """Pack a node's keys for installing. The sums go first, since tar does not notice a missing end."""
    return pack({".sums": sums(contents), **contents})
