"""A node's files as a folder, for people who deliver keys their own way."""

from collections.abc import Mapping
from pathlib import Path

from kubegen import files
from kubegen.errors import KubegenError


def to_folder(contents: Mapping[str, bytes], folder: Path) -> None:
    """Refuses a folder with other files: another node's keys would travel along with this one's."""
    present = (path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir())
    if other := sorted(str(p) for p in present if str(p) not in contents and p.parts[0] != files.STAGING):
        message = f"{folder} holds {other[0]}, which is not one of this node's files"
        raise KubegenError(message, "Export to an empty folder.")
    files.make_folder(folder, private=True)
    with files.locked(folder):
        folder.chmod(0o700)
        files.write(folder, contents, private=True)
