"""Outside programs for the tests: found on the PATH, else installed on first use, else the test skips."""

import functools
import re
import shlex
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from .sources import CACHE, DEBIAN, HELM, KUBEADM, NIXPKGS_FMT, OPENTOFU, SOPS, Source, Unavailable

OLDEST_NIX = (2, 24)


def program(name: str) -> Path:
    """A program that runs on this machine, or a skip that says why there is none."""
    try:
        return find(name)
    except Unavailable as error:
        pytest.skip(f"no {name} ({error})")


@functools.cache
def find(name: str) -> Path:
    own = shutil.which(name)
    if own and _will_do(name, own):
        return Path(own)
    source = _source_of(name)
    folder = source.require()
    for path in (folder / "bin" / name, folder / "sbin" / name):
        if path.exists():
            return wrapped(folder, path) if source is DEBIAN else path
    raise Unavailable(f"{source.name} does not provide it")


def _source_of(name: str) -> Source:
    if name.startswith("kube"):
        return KUBEADM
    return {"helm": HELM, "tofu": OPENTOFU, "sops": SOPS, "nixpkgs-fmt": NIXPKGS_FMT}.get(name, DEBIAN)


def _will_do(name: str, path: str) -> bool:
    if _source_of(name) is KUBEADM:
        # Tests compare against one minor version; the user's own is for machines that cannot install it.
        return not shutil.which("micromamba")
    if name == "nix" or (name.startswith("nix-") and _source_of(name) is DEBIAN):
        banner = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
        version = re.search(r"(\d+)\.(\d+)", banner)
        return version is not None and tuple(map(int, version.groups())) >= OLDEST_NIX
    # A version manager has a shim for each Python, whether it is selected or not.
    return not name.startswith("python") or not subprocess.run([path, "-V"], capture_output=True).returncode


def wrapped(tree: Path, path: Path) -> Path:
    """The tree's C library may be newer than this machine's, so its programs need its own loader."""
    loader = next(tree.glob("usr/lib/*-linux-gnu/ld-linux*"))
    libraries = f"{loader.parent}:{loader.parent}/systemd:{tree}/usr/lib"
    command = shlex.join([str(loader), "--library-path", libraries, "--argv0", str(path), str(path)])
    wrapper = CACHE / "bin" / path.name
    wrapper.parent.mkdir(exist_ok=True)
    draft = wrapper.with_name(f".{path.name}.{threading.get_native_id()}")
    draft.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    draft.chmod(0o755)
    return draft.replace(wrapper)
