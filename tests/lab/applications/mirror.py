"""What a closed site has: upstream's programs as images under upstream's names, and the real charts."""

import json
import subprocess

import pytest
import yaml

from tests.lab import programs
from tests.lab.registry import Image, Link, layer
from tests.toolbox import go, nix, program
from tests.toolbox.sources import DEBIAN, TRAEFIK


def _alone(path, file):
    settings = {"Entrypoint": [path], "Env": ["PATH=/usr/bin"]}
    return Image([layer({path[1:]: file})], settings)


def _busybox():
    file = programs.on_host("/usr/bin/busybox")
    applets = set(subprocess.check_output([file, "--list"], text=True).split()) - {"busybox"}
    files = {"bin/busybox": file} | {f"bin/{name}": Link("busybox") for name in sorted(applets)}
    return Image([layer(files)], {"Env": ["PATH=/bin"], "Cmd": ["sh"]})


def _traefik():
    """This build needs the dynamic loader, though no library."""
    [loader] = DEBIAN.require().glob("usr/lib/*-linux-gnu/ld-linux*")
    image = _alone("/usr/bin/traefik", TRAEFIK.require() / "bin/traefik")
    image.layers.append(layer({f"{folder}/{loader.name}": loader for folder in ("lib", "lib64")}))
    return image


MAKERS = {
    "library/busybox": _busybox,
    "library/traefik": _traefik,
    "metallb/controller": lambda: _alone("/controller", go.METALLB.program("controller")),
    "metallb/speaker": lambda: _alone("/speaker", go.METALLB.program("speaker")),
    "metrics-server/metrics-server": lambda: _alone(
        "/metrics-server", go.METRICS_SERVER.program("metrics-server")
    ),
    "rancher/local-path-provisioner": lambda: _alone(
        "/usr/bin/local-path-provisioner", go.LOCAL_PATH.program("local-path-provisioner")
    ),
}


def images(references):
    """For `registry`, which like a mirror knows no registry's name."""
    names = [reference.partition("/")[2] for reference in references]
    return {name: MAKERS[name.partition(":")[0]]() for name in names}


def chart_folder(name, version):
    if name == "metallb":
        assert version == go.METALLB.version
        return go.METALLB.code() / "charts/metallb"
    folder = nix.INPUTS / "charts" / f"{name}-{version}"
    return folder if folder.is_dir() else pytest.skip(f"no chart at {folder}")


def packed(name, version, folder):
    """The chart's archive, and its Chart.yaml."""
    source = chart_folder(name, version)
    subprocess.run([program("helm"), "package", source, "-d", folder], check=True, capture_output=True)
    return (folder / f"{name}-{version}.tgz").read_bytes(), yaml.safe_load(
        (source / "Chart.yaml").read_text()
    )


def repository(charts, folder):
    """The files of a Helm repository, for `serving`."""
    files, entries = {}, {}
    for name, version in charts:
        archive, described = packed(name, version, folder)
        files[f"/{name}.tgz"] = "application/gzip", archive
        entries[name] = [described | {"urls": [f"{name}.tgz"]}]
    index = json.dumps({"apiVersion": "v1", "entries": entries}).encode()
    return files | {"/index.yaml": ("application/json", index)}
