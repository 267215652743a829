"""Where outside programs come from. Each source installs itself into the cache, once."""

import contextlib
import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kubegen"

uncaptured: Callable[[], contextlib.AbstractContextManager] = contextlib.nullcontext  # conftest.py sets it


class Unavailable(Exception):
    """Something cannot be had on this machine; the message says why."""


@dataclass(frozen=True)
class Source:
    name: str
    packages: tuple[str, ...]
    install: Callable[[Path, tuple[str, ...]], None]

    @property
    def folder(self) -> Path:
        """Named after the package list, so that a changed list never alters a folder in use."""
        digest = hashlib.sha256(" ".join(self.packages).encode()).hexdigest()
        return CACHE / f"{self.name}-{digest[:8]}"

    def require(self) -> Path:
        if reason := _install_once(self):
            raise Unavailable(f"{self.name}: {reason}")
        return self.folder


@functools.cache
def _install_once(source: Source) -> str | None:
    """The reason for a failure is remembered too: one attempt per run is enough."""
    CACHE.mkdir(parents=True, exist_ok=True)
    done = source.folder / ".complete"
    with (CACHE / f"{source.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            shutil.rmtree(source.folder, ignore_errors=True)
            try:
                source.install(source.folder, source.packages)
            except Unavailable as error:
                return str(error)
            done.touch()
    return None


def progress(text: str) -> None:
    """Tells whoever waits, even while pytest captures the output."""
    with uncaptured():
        print(text, file=sys.stderr, flush=True)


def run(*command: str | Path, settings: dict[str, str] | None = None) -> str:
    if not shutil.which(command[0]):
        raise Unavailable(f"{command[0]} is not on the PATH")
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"} | (settings or {})
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode:
        raise Unavailable(f"{command[0]} failed: {(result.stderr or result.stdout)[-600:].strip()}")
    return result.stdout


def host_programs(packages: dict[str, str]) -> None:
    """Install the Debian package of each program that this machine lacks."""
    if os.geteuid() != 0:
        raise Unavailable("needs root")
    if missing := sorted({package for name, package in packages.items() if not shutil.which(name)}):
        run("apt-get", "update")
        run("apt-get", "install", "--yes", "--no-install-recommends", *missing)


def debian(folder: Path, packages: tuple[str, ...]) -> None:
    host_programs({"mmdebstrap": "mmdebstrap"})
    run("mmdebstrap", "--variant=minbase", f"--include={','.join(packages)}", "trixie", folder)


def unpacked(folder: Path, packages: tuple[str, ...]) -> None:
    host_programs({"mmdebstrap": "mmdebstrap"})
    run("mmdebstrap", "--variant=extract", f"--include={','.join(packages)}", "trixie", folder)


def _conda(folder: Path, packages: tuple[str, ...]) -> None:
    run("micromamba", "create", "--yes", "--prefix", folder, "--channel", "conda-forge", *packages)


def _cargo(folder: Path, packages: tuple[str, ...]) -> None:
    run("cargo", "install", "--locked", "--root", folder, *packages)


DEBIAN = Source(
    "debian",
    (
        *("nix-bin", "shellcheck", "age", "openssl", "curl", "jq", "git"),
        *("python3", "python3-cryptography", "python3-yaml"),
        *("systemd", "systemd-sysv", "libnss-systemd", "dbus", "kmod", "procps", "gawk", "xz-utils"),
        *("iproute2", "iptables", "nftables", "ipset", "conntrack", "ethtool", "socat", "iputils-ping"),
        *("containernetworking-plugins", "busybox-static", "haproxy", "keepalived"),
        *("make", "patch", "file", "bzip2", "perl", "python3-tomli-w", "jshon", "moreutils", "pigz", "rsync"),
        *("openssh-server", "openssh-client", "sudo", "wireguard-tools", "wireguard-go", "bind9-host"),
    ),
    debian,
)
# Ready-made, so that the tests of our keys and kubeconfigs need no build. The lab has its own kubectl.
KUBEADM = Source(
    "kubeadm", ("kubernetes-server=1.34", "kubernetes-node=1.34", "kubernetes-client=1.34"), _conda
)
RUNC_MINOR = "1.4"
RUNC = Source("runc", (f"runc={RUNC_MINOR}",), _conda)
HELM = Source("helm", ("kubernetes-helm",), _conda)
HELM_3 = Source("helm3", ("kubernetes-helm=3",), _conda)
OPENTOFU = Source("opentofu", ("opentofu",), _conda)
TRAEFIK = Source("traefik", ("traefik=3.7",), _conda)
RCLONE = Source("rclone", ("rclone",), _conda)
SOPS = Source("sops", ("go-sops",), _conda)
SEAWEEDFS = Source("seaweedfs", ("seaweedfs",), _conda)
PROMETHEUS = Source("prometheus", ("prometheus",), unpacked)  # conda-forge's cannot read EndpointSlices
NIXPKGS_FMT = Source("nixpkgs-fmt", ("nixpkgs-fmt@1.3.0",), _cargo)
