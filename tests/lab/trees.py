"""Files in a folder that is another machine's root."""

from pathlib import Path, PurePosixPath


def resolve(root: Path, path: str | PurePosixPath) -> Path:
    """Follows links as that machine would."""
    found = root
    for part in PurePosixPath(path).parts[1:]:
        found = found.parent if part == ".." else found / part
        if found.is_symlink():
            found = resolve(root, PurePosixPath("/", found.parent.relative_to(root), found.readlink()))
    return found


def programs_in(tree: Path, entries: str) -> dict[str, PurePosixPath]:
    """The programs of a Debian tree, by name. Each entry is a package, or a path with wildcards."""
    found = []
    for entry in entries.split():
        if entry.startswith("/"):
            found += (PurePosixPath("/", path.relative_to(tree)) for path in tree.glob(entry[1:]))
        else:
            files = map(PurePosixPath, (tree / f"var/lib/dpkg/info/{entry}.list").read_text().splitlines())
            found += (path for path in files if path.parent.name in ("bin", "sbin"))
    return {path.name: path for path in reversed(found)}
