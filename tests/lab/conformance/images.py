"""Stand-ins for the images of upstream's conformance specs, under upstream's names.

Upstream's own programs go on one base of Debian's packages, where upstream has Alpine or none.
"""

import re
import subprocess
import tarfile
from pathlib import Path

from tests.lab import programs
from tests.lab.registry import Image, Link, layer
from tests.toolbox import go
from tests.toolbox.sources import Source, run

PATH = "PATH=/usr/local/bin:/usr/sbin:/usr/bin"
USERS = """root:x:0:0::/root:/bin/sh
user-defined-in-image:x:1000:1000::/:/bin/sh
nobody:x:65534:65534::/:/bin/sh
"""
GROUPS = """root:x:0:
user-defined-in-image:x:1000:
group-defined-in-image:x:50000:user-defined-in-image
nogroup:x:65534:
"""
NGINX = """daemon off;
user nobody nogroup;
pid /tmp/nginx.pid;
error_log stderr;
events {}
http {
  access_log /dev/stdout;
  server { listen 80; listen [::]:80; root /usr/share/nginx/html; }
}
"""


def _extract(folder: Path, packages: tuple[str, ...]) -> None:
    folder.mkdir()
    run("mmdebstrap", "--variant=extract", f"--include={','.join(packages)}", "trixie", folder / "base.tar")


BASE = Source(
    "conformance-base",
    ("base-files", "bash", "bind9-dnsutils", "curl", "iproute2", "libc-bin", "netcat-openbsd", "nginx"),
    _extract,
)


def tags() -> dict[str, str]:
    """Each image's name and tag in this version's specs, by the name that the specs' code has for it."""
    table = (go.CONFORMANCE.code() / "test/utils/image/manifest.go").read_text()
    rows = re.findall(r'configs\[(\w+)\] = Config\{list\.(\w+), "(.+)", "(.+)"\}', table)
    folders = {"PromoterE2eRegistry": "e2e-test-images/"}
    return {key: f"{folders.get(place, '')}{name}:{tag}" for key, place, name, tag in rows}


def base() -> list[bytes]:
    busybox = programs.on_host("/usr/bin/busybox")
    applets = subprocess.check_output([busybox, "--list"], text=True).split()
    with tarfile.open(BASE.require() / "base.tar") as debian:
        taken = {path.name for path in map(Path, debian.getnames()) if path.parent.name in ("bin", "sbin")}
    tools = {f"usr/bin/{name}": Link("busybox") for name in sorted(set(applets) - taken)}
    tools |= {"usr/bin/busybox": busybox, "usr/bin/sh": Link("bash"), "usr/bin/nc": Link("nc.openbsd")}
    settings = {"etc/passwd": USERS, "etc/group": GROUPS, "uploads/.keep": ""}
    return [(BASE.require() / "base.tar").read_bytes(), layer(tools | settings)]


def images() -> dict[str, Image]:
    built, sources, below = go.CONFORMANCE.program, go.CONFORMANCE.code() / "test/images", base()

    def image(layers: list[bytes], **config: list[str]) -> Image:
        return Image([*below, *layers], {"Env": [PATH], **config})

    keys = {name: sources / "agnhost/porter" / name for name in ("localhost.crt", "localhost.key")}
    agnhost = layer({"agnhost": built("agnhost"), "agnhost-2": Link("agnhost"), **keys})

    def website(name: str) -> Image:
        pages = {path.name: path for path in (sources / name / "html").iterdir()}
        # The spec on image volumes looks for the name of upstream's base.
        pages["etc/os-release"] = 'NAME="A stand-in for an image on Alpine Linux"\n'
        return image([agnhost, layer(pages)], Entrypoint=["/agnhost"], Cmd=["test-webserver"])

    def nginx(version: str) -> Image:
        files = {"etc/nginx/nginx.conf": NGINX, "var/lib/nginx/.keep": "", "var/log/nginx/.keep": ""}
        return image([layer(files | {"usr/share/nginx/html/index.html": version})], Cmd=["nginx"])

    def alone(path: str, program: Path, mode: int = 0o755) -> Image:
        return Image([layer({path[1:]: program}, mode)], {"Env": [PATH], "Entrypoint": [path]})

    # The specs want busybox's own words from /bin/sh, and from `sh` variables with a dash in their names,
    # which Debian's busybox drops.
    shells = {"usr/bin/sh": Link("busybox"), "usr/local/bin/sh": Link("/usr/bin/bash")}
    by_key = {
        "Agnhost": image([agnhost], Entrypoint=["/agnhost"], Cmd=["pause"]),
        "AgnhostPrev": image([agnhost, layer({"previous": ""})], Entrypoint=["/agnhost"], Cmd=["pause"]),
        "BusyBox": image([layer(shells)], Cmd=["sh"]),
        "GlibcDnsTesting": image([], Cmd=["bash"]),
        "Kitten": website("kitten"),
        "Nautilus": website("nautilus"),
        "Nginx": nginx("old"),
        "NginxNew": nginx("new"),
        "Nonewprivs": alone("/usr/local/bin/nnp", built("nnp"), mode=0o6755),
        "Pause": alone("/pause", go.PAUSE.require() / "bin/pause"),
        "APIServer": alone("/sample-apiserver", built("sample-apiserver")),
        "Etcd": alone("/usr/local/bin/etcd", go.ETCD.program("etcd")),
    }
    names = tags()
    return {names[key]: each for key, each in by_key.items()}
