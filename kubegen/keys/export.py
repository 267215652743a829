"""Export a node's key files, and record them as delivered."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from kubegen.operation import Log
from kubegen.pki import deliveries, export
from kubegen.pki.store import archive
from kubegen.project import Project
from kubegen.support import files, ownership

Target = Path | Callable[[bytes], None]  # A function is given the tar archive.


def export_keys(project: Project, name: str, target: Target, log: Log, *, as_tar: bool, force: bool) -> None:
    # The store must not stay locked: a stream may wait for its reader, and the file may be in the store.
    with project.keyring() as keyring:
        contents = keyring.node_files(node := keyring.cluster.node(name))
    if not isinstance(target, Path):
        target(archive.pack(contents))
    elif as_tar:
        if not ownership.is_stream(target):
            project.refuse_inside(target, "the file")
            keyring.store.refuse_own(target)
        is_ours = partial(export.is_earlier_archive, contents=contents)
        remedy = "Choose another name, or replace it with --force."
        ownership.write_output(target, archive.pack(contents), is_ours, remedy, force=force)
    else:
        project.refuse_inside(target, "the folder")
        keyring.store.refuse_own(target)
        export.to_folder(contents, target)
    with files.locked(keyring.store.root):
        deliveries.record(keyring.store, name, contents)
    log(f"Exported {len(contents)} files. They belong under {node.key_dir} on {name}.")
