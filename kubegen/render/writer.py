"""Work out which files to write and delete, touching none that kubegen did not write or somebody edited."""

import difflib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kubegen import providers
from kubegen.errors import Problem
from kubegen.render import inputs, line_ends, nix, stamp
from kubegen.render.output import SUFFIXES, Output
from kubegen.render.stamp import Origin
from kubegen.support import files

FOLDERS = ("hosts", "modules")
_FLAKE = "flake.nix"
_COULD_BE_GENERATED = re.compile(
    r"flake\.nix|hosts/(cluster|state|test|default|[a-z0-9-]+/(default|machine))\.nix|modules/.*"
    rf"|tofu/({'|'.join(providers.MACHINES)}|dns)\.tf\.json"
)


@dataclass
class Changes:
    root: Path
    write: dict[str, bytes] = field(default_factory=dict)
    delete: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    created: set[str] = field(default_factory=set)
    """These generated files among `write` did not exist."""
    foreign: set[str] = field(default_factory=set)
    """--force takes these among `write` from somebody else. A link goes, and not what it leads to."""

    @property
    def paths(self) -> list[str]:
        return sorted([*self.write, *self.delete])

    def apply(self) -> None:
        for path in self.foreign:
            if (self.root / path).is_symlink():
                (self.root / path).unlink()
        files.write(self.root, self.write)
        files.remove(self.root, self.delete)

    def diff(self) -> Iterator[str]:
        for path in self.paths:
            if path.endswith(".age"):
                continue  # A ciphertext's lines say nothing.
            sides = {"a": files.read(self.root / path), "b": self.write.get(path)}
            lines = [(side or b"").decode(errors="replace").splitlines(True) for side in sides.values()]
            names = ["/dev/null" if side is None else f"{prefix}/{path}" for prefix, side in sides.items()]
            yield from difflib.unified_diff(lines[0], lines[1], names[0], names[1])

    def problem(self, path: str, message: str, remedy: str, *, warning: bool = False) -> None:
        self.problems.append(Problem(message, remedy, self.root / path, warning=warning))


def has_output(root: Path) -> bool:
    return any(origin is not Origin.FOREIGN for _, origin in _origins(root, skip={}))


def files_for_nix(root: Path) -> Iterator[str]:
    """Yield the files in the output folder that an evaluation may read."""
    yield from (name for name in (_FLAKE, "flake.lock") if (root / name).exists())
    start = len(str(root)) + 1
    for top in FOLDERS:
        for folder, _, names in os.walk(f"{root}/{top}"):
            yield from (f"{folder[start:]}/{name}" for name in names if name.endswith((*SUFFIXES, ".age")))


def plan(root: Path, output: Output, *, force: bool, first: bool) -> Changes:
    """Plan the changes. With `first`, nothing was rendered here before, so no flake.nix was ever ours."""
    changes = Changes(root)
    for path, body in output.generated.items():
        wanted = stamp.stamped_json(body) if path.endswith(".json") else stamp.stamped(body)
        place = f"{root}/{path}"
        if not os.path.isfile(place) and os.path.exists(place):  # noqa: PTH110, PTH113 (a hot path)
            kind = "a folder" if (root / path).is_dir() else "a stream or device"
            changes.problem(path, f"{kind} is in the way of a generated file", "Move it away.")
            continue
        present = files.read(place)
        if line_ends.is_current(path, present, wanted):
            continue
        if present is None:
            changes.created.add(path)
        if present is None or stamp.origin(present) is Origin.OURS:
            changes.write[path] = wanted
        elif path == _FLAKE and not first:
            _compare_inputs(changes, present, output)
        elif force:
            changes.write[path] = wanted
            if stamp.origin(present) is Origin.FOREIGN:
                changes.foreign.add(path)
        else:
            _refuse(changes, path, present)

    for path, content in output.seeds.items():
        if path == "flake.lock" and _lock_follows(root, output, changes):
            if not line_ends.is_current(path, files.read(root / path), content):
                changes.write[path] = content
        elif not os.path.lexists(f"{root}/{path}"):
            changes.write[path] = content

    for path, origin in _origins(root, skip=output.generated):
        if origin is Origin.OURS or (origin is Origin.EDITED and force and path != _FLAKE):
            changes.delete.append(path)
        elif origin is Origin.EDITED and path != _FLAKE:
            message = "this file is no longer generated, but was edited"
            changes.problem(path, message, "Delete it.", warning=True)
    for folder in {path[: slash.start()] for path in changes.write for slash in re.finditer("/", path)}:
        if os.path.lexists(f"{root}/{folder}") and not (root / folder).is_dir():
            changes.problem(folder, "this is in the way of a folder of generated files", "Move it away.")
    return changes


def _refuse(changes: Changes, path: str, present: bytes) -> None:
    if re.search(rb"(?m)^<{7} ", present):
        message, remedy = "a merge has left a conflict in this generated file", "Run `kubegen merge`."
    elif stamp.origin(present) is Origin.EDITED:
        message = "this generated file was edited"
        remedy = "Move your changes to the inventory or a configuration.nix, then overwrite it with --force."
    else:
        message = "kubegen did not write this file"
        remedy = "Move it away, choose another --out, or overwrite it with --force."
    if path == _FLAKE:
        remedy = "To add a cluster to your own flake, move the inventory to a sub-folder and set `flake: ..`."
    changes.problem(path, message, remedy)


def _compare_inputs(changes: Changes, flake: bytes, output: Output) -> None:
    for pin in inputs.OPTIONAL:
        mention = re.compile(rb"\b%s\b" % pin.name.encode())
        if mention.search(output.generated[_FLAKE]) and not mention.search(flake):
            remedy = f'Add: inputs.{pin.name} = {{ url = "{pin.declaration["url"]}"; flake = false; }};'
            changes.problem(_FLAKE, f"your flake lacks the input {pin.name}", remedy, warning=True)
    for name, declaration in output.asked_for.items():
        if nix.dumps(declaration["url"]).encode() not in flake:
            message = f"you have edited this file, and its input {name} is not what the inventory asks for"
            remedy = f"Write: inputs.{name} = {nix.dumps(declaration, 2)};"
            changes.problem(_FLAKE, message, remedy, warning=True)


def _lock_follows(root: Path, output: Output, changes: Changes) -> bool:
    """Return whether flake.lock follows flake.nix's inputs, as it does until the user takes over either."""
    flake = changes.write.get(_FLAKE) or files.read(root / _FLAKE)
    ours = line_ends.as_written(flake) == stamp.stamped(output.generated[_FLAKE])
    return ours and line_ends.as_written(files.read(root / "flake.lock")) in set(inputs.untouched_locks())


def _origins(root: Path, skip: dict[str, bytes]) -> Iterator[tuple[str, Origin]]:
    """Yield who wrote each file that stands where a generated one could. A copy elsewhere is the user's."""
    # tofu/.gitignore is not among them: the state that it hides outlives the configuration.
    for_tofu = (f"tofu/{file.name}" for file in sorted(root.glob("tofu/*.tf.json")))
    for path in (*files_for_nix(root), *for_tofu):
        if path not in skip and _COULD_BE_GENERATED.fullmatch(path) and (root / path).is_file():
            yield path, stamp.origin((root / path).read_bytes())
