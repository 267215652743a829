"""Container images in Docker's archive format, made of store paths and the programs that they link to."""

import hashlib
import io
import json
import os
import tarfile
from collections.abc import Callable
from pathlib import Path

from .derivation import STORE_PATH
from .programs import mounts, on_host

# The table's programs are static but for the C library; the stand-in for `pause` is a busybox script.
RUNTIME = (
    "usr/bin/busybox",
    "lib*/ld-linux*",
    *(f"lib/*-linux-gnu/lib{name}.so.?" for name in ("c", "dl", "pthread", "resolv")),
)


def write(
    path: Path, name: str, configuration: str, contents: list[str], locate: Callable[[str], Path]
) -> None:
    layer = _layer(contents, STORE_PATH.findall(configuration), locate)
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    members = {
        "layer.tar": layer,
        "config.json": json.dumps(json.loads(configuration) | {"rootfs": rootfs}).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    # Level 0 keeps the format that the name promises, and spares every node the time to inflate it.
    compression = {"mode": "w:gz", "compresslevel": 0} if path.suffix == ".gz" else {"mode": "w"}
    with tarfile.open(path, **compression) as archive:
        for member, data in members.items():
            info = tarfile.TarInfo(member)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))


def _layer(contents: list[str], references: list[str], locate: Callable[[str], Path]) -> bytes:
    tree = mounts()["/"]
    files = {f"/{path.relative_to(tree)}": path for pattern in RUNTIME for path in tree.glob(pattern)}
    closure, pending = set(), {*contents, *references}
    while pending:
        closure |= (found := pending)
        targets = {
            str(link.readlink()) for path in found for link in locate(path).rglob("*") if link.is_symlink()
        }
        pending = {path for target in targets for path in STORE_PATH.findall(target)} - closure
        files |= {target: on_host(target) for target in targets if target.startswith(("/usr/", "/opt/"))}

    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as layer:
        for name, path in sorted(files.items()):
            layer.add(os.path.realpath(path), name)
        for path in sorted(closure):
            layer.add(locate(path), path)
        for path in contents:
            for entry in sorted(locate(path).iterdir()):
                layer.add(entry, entry.name)
    return data.getvalue()
