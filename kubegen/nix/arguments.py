"""Work out how Nix evaluates a project's flake, so that `check` and `deploy` agree."""

import os
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from urllib.parse import quote

from kubegen.errors import KubegenError
from kubegen.project import Project, git
from kubegen.render import inputs


def local_inputs(project: Project, flags: Sequence[str] = ()) -> dict[str, Path]:
    """Return the copies under $KUBEGEN_INPUTS, for machines that cannot fetch. The user's overrides win."""
    folder = Path(os.environ.get("KUBEGEN_INPUTS") or Path.home() / ".cache/kubegen/inputs")
    cluster = project.cluster()
    wanted = [*(needed.name for needed in inputs.needed(cluster)), *inputs.asked_for(cluster)]
    copies = (name for name in wanted if name not in flags and (folder / name).is_dir())
    return {name: (folder / name).resolve() for name in copies}


def with_local_inputs(project: Project, flags: Sequence[str] = ()) -> list[str]:
    copies = local_inputs(project, flags).items()
    overrides = (("--override-input", name, f"path:{quote(str(path))}") for name, path in copies)
    return [*chain(*overrides), *flags]


def announce(project: Project, flags: Sequence[str], log: Callable[[str], None]) -> None:
    for name, path in local_inputs(project, flags).items():
        log(f"Taking {name} from {path}.")


def require_current(project: Project) -> None:
    """Refuse a flake that is not what a render would write, or that Nix sees only a part of."""
    project.current()
    if hidden := project.untracked():
        raise KubegenError("Nix cannot see files that git does not track", git.advice(project.out, hidden))
