"""The table of programs: what stands in for each nixpkgs package, which cannot be built here.

A package gets its own programs and no others, so a tool that is missing from a unit's PATH fails
as it would on NixOS. A package that is not in the table is an empty folder.
"""

import functools
from pathlib import Path, PurePosixPath

from tests.toolbox.sources import DEBIAN, HELM, KUBERNETES

GUEST = Path(__file__).parent / "guest"

# nixpkgs name: Debian packages, and paths on a node (with wildcards)
PROGRAMS = {
    "kubernetes": "/opt/kubernetes/bin/kube*",
    "kubectl": "/opt/kubernetes/bin/kubectl",
    "kubernetes-pause": "/opt/lab/pause",
    "kubernetes-helm": "/opt/helm/bin/helm",
    "coredns": "/opt/kubernetes/bin/coredns",
    "etcd": "etcd-server etcd-client",
    "containerd": "containerd",
    "runc": "runc",
    "cni-plugins": "/usr/lib/cni/*",
    "haproxy": "haproxy",
    "keepalived": "keepalived",
    "iptables": "iptables /usr/sbin/ip*tables /usr/sbin/ip*tables-save /usr/sbin/ip*tables-restore",
    "nftables": "nftables",
    "conntrack-tools": "conntrack",
    "iproute2": "iproute2",
    "iputils": "iputils-ping",
    "ethtool": "ethtool",
    "socat": "socat",
    "kmod": "kmod",
    "systemd": "systemd systemd-sysv",
    "util-linux": "util-linux mount bsdutils",
    "procps": "procps",
    "bash": "/usr/bin/bash /usr/bin/sh",
    "bash-interactive": "/usr/bin/bash /usr/bin/sh",
    "busybox": "/usr/bin/busybox",
    "coreutils": "coreutils /usr/bin/kill",
    "coreutils-full": "coreutils /usr/bin/kill",
    "diffutils": "diffutils",
    "findutils": "findutils",
    "gawk": "/usr/bin/gawk /usr/bin/awk",
    "gnugrep": "grep",
    "gnused": "sed",
    "gnutar": "tar",
    "gzip": "gzip",
    "hostname-debian": "hostname",
    "curl": "curl",
    "jq": "jq",
    "openssl": "openssl",
    "openssh": "openssh-server openssh-client",
    "sudo": "sudo",
    "age": "age",
    "python3": "/usr/bin/python3",
    "python3-minimal": "/usr/bin/python3",
}


@functools.cache
def mounts() -> dict[str, Path]:
    """Where a node's read-only folders come from."""
    return {
        "/opt/kubernetes": KUBERNETES.require(),
        "/opt/helm": HELM.require(),
        "/opt/lab": GUEST,
        "/": DEBIAN.require(),
    }


def on_host(path: str | PurePosixPath) -> Path:
    point = next(point for point in mounts() if PurePosixPath(path).is_relative_to(point))
    return mounts()[point] / PurePosixPath(path).relative_to(point)


def programs_of(package: str) -> dict[str, str]:
    """Each program's name, and its path on a node."""
    paths = [path for entry in PROGRAMS[package].split() for path in _expand(entry)]
    return {path.name: str(path) for path in paths}


def _expand(entry: str) -> list[PurePosixPath]:
    if entry.startswith("/"):
        pattern = PurePosixPath(entry)
        return [pattern.with_name(path.name) for path in on_host(pattern.parent).glob(pattern.name)]
    files = map(PurePosixPath, on_host(f"/var/lib/dpkg/info/{entry}.list").read_text().splitlines())
    return [path for path in files if path.parent.name in ("bin", "sbin")]
