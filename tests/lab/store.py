"""The nodes' /nix/store, filled without a Nix build.

Text is written as evaluated, a short shell build really runs, and a package is links to the table's programs.
"""

import fcntl
import functools
import hashlib
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import tomli_w

from tests.toolbox import nix
from tests.toolbox.sources import CACHE

from . import images
from .derivation import STORE_PATH, Derivation, read
from .programs import GUEST, PROGRAMS, mounts, on_host, programs_of


@functools.cache
def folder() -> Path:
    """One store for each state of the code that fills it, since a path's name does not cover that."""
    here = Path(__file__).parent
    recipe = [*(here / name for name in ("store.py", "images.py", "programs.py")), GUEST / "build.sh"]
    state = "".join(path.read_text() for path in recipe) + str(mounts())
    path = CACHE / "lab" / f"store-{hashlib.sha256(state.encode()).hexdigest()[:8]}"
    (path / ".done").mkdir(parents=True, exist_ok=True)
    return path


def locate(store_path: str) -> Path:
    return folder() / store_path.removeprefix("/nix/store/")


def realise(drv_path: str) -> str:
    """Make a derivation's output and all that it refers to. Returns the output's path on a node."""
    with (folder() / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _realise(read(drv_path))
    return read(drv_path).out


def _realise(drv: Derivation) -> None:
    done = folder() / ".done" / Path(next(iter(drv.outputs.values()))).name
    if done.exists():
        return
    subprocess.run(["rm", "-rf", *map(locate, drv.outputs.values())], check=True)
    attrs = drv.attrs
    if "imageName" in attrs:
        _image(drv)
    elif drv.package in PROGRAMS:
        _package(drv)
    elif "text" in attrs and "destination" in attrs:
        _write(drv, attrs["text"], attrs["destination"], executable=bool(attrs["executable"]))
    elif "value" in attrs:
        _settings(drv)
    elif "pathsToLink" in attrs:
        _environment(drv)
    elif "buildCommand" in attrs:
        _shell_build(drv)
    else:
        for path in drv.outputs.values():
            locate(path).mkdir()
    done.touch()


def _realise_references(drv: Derivation, text: str) -> None:
    producers = drv.producers()
    for path in set(STORE_PATH.findall(text)):
        if path in producers:
            _realise(producers[path])
        elif path in drv.sources and not locate(path).exists():
            subprocess.run(["cp", "-a", nix.on_disk(path), locate(path)], check=True)


def _package(drv: Derivation) -> None:
    programs = programs_of(drv.package)
    if drv.package == "busybox":
        applets = subprocess.check_output([on_host(programs["busybox"]), "--list"], text=True)
        programs = dict.fromkeys(applets.split(), programs["busybox"])
    for output, path in drv.outputs.items():
        binaries = locate(path) / "bin"
        binaries.mkdir(parents=True)
        binaries.with_name("sbin").symlink_to("bin")
        for name, target in (programs_of("kubernetes-pause") if output == "pause" else programs).items():
            (binaries / name).symlink_to(target)


def _write(drv: Derivation, text: str, destination: str = "", executable: bool = False) -> None:
    _realise_references(drv, text)
    path = locate(drv.out + destination)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o555 if executable else 0o444)


def _settings(drv: Derivation) -> None:
    """A file from `pkgs.formats`, whose converters are not to be had. JSON is also YAML."""
    value = drv.attrs["value"]
    value = json.loads(value) if isinstance(value, str) else value
    _write(drv, tomli_w.dumps(value) if "toml" in drv.attrs["buildCommand"] else json.dumps(value))


def _environment(drv: Derivation) -> None:
    """`buildEnv`, as far as programs go."""
    chosen = json.dumps(drv.attrs.get("chosenOutputs") or drv.attrs["pkgs"])
    _realise_references(drv, chosen)
    binaries = locate(drv.out) / "bin"
    binaries.mkdir(parents=True)
    programs = {p.name: path for path in STORE_PATH.findall(chosen) for p in locate(path).glob("bin/*")}
    for name, path in programs.items():
        (binaries / name).symlink_to(f"{path}/bin/{name}")


def _shell_build(drv: Derivation) -> None:
    variables = {name: value for name, value in drv.attrs.items() if isinstance(value, str)} | drv.outputs
    _realise_references(drv, json.dumps(drv.attrs))
    with tempfile.TemporaryDirectory() as build:
        for name in variables.get("passAsFile", "").split():
            Path(build, f".{name}").write_text(variables.get(name, ""))
            variables[f"{name}Path"] = f"/tmp/.{name}"
        command = [
            shutil.which("unshare"),
            "--mount",
            "--net",
            GUEST / "build.sh",
            mounts()["/"],
            folder(),
            build,
        ]
        variables["PATH"] = "/usr/sbin:/usr/bin:/sbin:/bin"
        result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, f"building {drv.out} failed:\n{result.stdout}{result.stderr}"


def _image(drv: Derivation) -> None:
    """`dockerTools.buildImage`: the evaluated name, configuration and contents, with the table's programs."""
    layer = next(d for d in _ancestors(drv) if d.attrs["name"].startswith("docker-layer-"))
    contents = json.dumps(layer.attrs.get("contents"))
    _realise_references(layer, f"{contents} {drv.attrs['baseJson']}")
    name = f"{drv.attrs['imageName']}:{drv.attrs['imageTag'] or Path(drv.out).name[:32]}"
    configuration = locate(drv.attrs["baseJson"]).read_text()
    images.write(locate(drv.out), name, configuration, STORE_PATH.findall(contents), locate)


def _ancestors(drv: Derivation) -> list[Derivation]:
    parents = list(map(read, drv.inputs))
    return parents + [read(path) for parent in parents for path in parent.inputs]
