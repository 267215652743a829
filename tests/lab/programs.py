"""What stands in for each nixpkgs package, which cannot be built here.

A package gets its own programs and no others, so a tool that is missing from a unit's PATH fails
as it would on NixOS. A package that is in no table is an empty folder.
"""

import os
import shutil
import subprocess
from pathlib import Path, PurePosixPath

import pytest

from tests.toolbox import go, nix
from tests.toolbox.sources import DEBIAN, HELM, RCLONE, RUNC

from .derivation import Derivation
from .trees import programs_in

TREE = DEBIAN
OWN = Path(__file__).parent / "standins"

# The Debian packages, and the paths (with wildcards), whose programs a package links to.
LINKED = {
    "bind": "bind9-host",
    "cni-plugins": "/usr/lib/cni/*",
    "haproxy": "haproxy",
    "keepalived": "keepalived",
    "iptables": "iptables /usr/sbin/ip*tables /usr/sbin/ip*tables-save /usr/sbin/ip*tables-restore",
    "nftables": "nftables",
    "conntrack-tools": "conntrack",
    "iproute2": "iproute2",
    "iputils": "iputils-ping",
    "systemd": "systemd systemd-sysv",
    "util-linux": "util-linux mount bsdutils",
    "bash": "/usr/bin/bash /usr/bin/sh",
    "bash-interactive": "/usr/bin/bash /usr/bin/sh",
    "coreutils": "coreutils /usr/bin/kill",
    "coreutils-full": "coreutils /usr/bin/kill",
    "gawk": "/usr/bin/gawk /usr/bin/awk",
    "gnugrep": "grep",
    "gnused": "sed",
    "gnutar": "tar",
    "gnumake": "make",
    "hostname-debian": "hostname",
    "nix": "nix-bin",
    "openssh": "openssh-server openssh-client",
    "perl": "/usr/bin/perl",
    "python3": "/usr/bin/python3",
    "xz": "xz-utils",
    **{name: name for name in ("age", "curl", "ethtool", "jq", "kmod", "openssl", "procps", "socat", "sudo")},
    **{name: name for name in ("bzip2", "diffutils", "file", "findutils", "gzip", "patch", "shellcheck")},
    **{name: name for name in ("ipset", "jshon", "moreutils", "pigz", "rsync", "wireguard-tools")},
}
# The builds of each package, one for each minor version that the lab can run.
BUILT = {
    "kubernetes": (go.KUBERNETES, go.PREVIOUS_KUBERNETES),
    "kubectl": (go.KUBERNETES,),
    "etcd": (go.ETCD,),
    "containerd": (go.CONTAINERD,),
    "coredns": (go.COREDNS,),
    "cri-tools": (go.CRI_TOOLS,),
}
# A source, and the one program of it that a package holds.
COPIED = {
    "runc": (RUNC, "runc"),
    "kubernetes-helm": (HELM, "helm"),
    "rclone": (RCLONE, "rclone"),
    "busybox": (DEBIAN, "busybox"),
}
# Small converters that nixpkgs' builders call.
WRITTEN = {"json2x": "json2x", "remarshal": "json2yaml", "tarsum": "tarsum"}

# Programs that you may provide. Without one, its tests skip, and other labs get a stand-in.
PROVIDED = {"kube-router": nix.INPUTS / "bin/kube-router"}

PACKAGES = frozenset({*LINKED, *BUILT, *COPIED, *WRITTEN, *PROVIDED, "k3s"})


def recipe() -> str:
    """Changes when a stand-in would."""
    builds = (build.source for each in BUILT.values() for build in each)
    sources = [DEBIAN, RUNC, HELM, RCLONE, go.PAUSE, *builds]
    files = [Path(__file__).with_name(name) for name in ("programs.py", "derivation.py", "trees.py")]
    files += sorted(OWN.iterdir())
    provided = [path.exists() and path.stat().st_mtime for path in PROVIDED.values()]
    return repr([source.folder.name for source in sources] + [file.read_text() for file in files] + provided)


def require(package: str) -> None:
    if not PROVIDED[package].exists():
        pytest.skip(f"no {package} at {PROVIDED[package]}")


def on_host(path: str | PurePosixPath) -> Path:
    """A node's file, in the Debian tree."""
    return DEBIAN.require() / PurePosixPath(path).relative_to("/")


def is_built(drv: Derivation) -> bool:
    return drv.is_assembled and drv.package not in PACKAGES


def fill(folder: Path, drv: Derivation, output: str) -> None:
    """Make one output of a package."""
    add_programs(folder, drv, output)
    for name, path in programs_in(TREE.require(), LINKED.get(drv.package, "")).items():
        (folder / "bin" / name).symlink_to(path)


def add_programs(folder: Path, drv: Derivation, output: str) -> None:
    """Those that do not come from the Debian tree, or need none of its libraries."""
    package, version, binaries = drv.package, drv.version, folder / "bin"
    binaries.mkdir(parents=True)
    (folder / "sbin").symlink_to("bin")
    for path in _files(package, version, output):
        os.link(path.resolve(), binaries / path.name)
    if package in PROVIDED:
        shutil.copy(PROVIDED[package] if PROVIDED[package].exists() else OWN / package, binaries)
    if package in WRITTEN:
        shutil.copy(OWN / WRITTEN[package], binaries)
    if package == "k3s" and output == "out":
        _fill_k3s(folder)
    if (binaries / "busybox").exists():
        for applet in set(subprocess.check_output([binaries / package, "--list"], text=True).split()) - {
            package
        }:
            (binaries / applet).symlink_to(package)


def _fill_k3s(folder: Path) -> None:
    """Whatever its version, it has the lab's own Kubernetes."""
    (folder / "libexec").mkdir()
    for name in ("k3s", "k3s-killall.sh"):
        shutil.copy(OWN / name, folder / "bin")
    os.link(go.KUBERNETES.program("kubectl").resolve(), folder / "bin/kubectl")
    for build, names in (
        (go.ETCD, go.ETCD.programs),
        (go.KUBERNETES, ("kube-apiserver", "kube-controller-manager")),
    ):
        for name in names:
            os.link(build.program(name).resolve(), folder / "libexec" / name)


def _files(package: str, version: str, output: str) -> list[Path]:
    if output == "pause":
        return [go.PAUSE.require() / "bin/pause"]
    if output != "out":
        return []
    if package in COPIED:
        source, name = COPIED[package]
        return [source.require() / "bin" / name]
    if package not in BUILT:
        return []
    builds = [build for build in BUILT[package] if version.startswith(f"{build.minor}.")]
    assert builds, f"nixpkgs has {package} {version}; raise its version in {BUILT[package][0].home}/go.mod"
    return [builds[0].program(name) for name in builds[0].programs if package != "kubectl" or name == package]
