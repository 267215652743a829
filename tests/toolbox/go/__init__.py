"""The lab's programs, built from Go modules. Each folder here pins one upstream by its go.mod and go.sum."""

import hashlib
import os
import re
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..sources import Source, progress, run

# The same for every build, so that they share Go's cache. No test needs debugging information.
FLAGS = ("-trimpath", "-buildvcs=false", "-gcflags=all=-dwarf=false")
SETTINGS = {"CGO_ENABLED": "0", "GOGC": "400", "GOFLAGS": "-mod=readonly", "GOWORK": "off"}
SECONDS_BETWEEN_REPORTS = 30

KUBERNETES_VERSION = {
    f"k8s.io/{package}/version.{variable}": value
    for package in ("component-base", "client-go/pkg")
    for variable, value in {"gitVersion": "v{version}", "gitMajor": "{major}", "gitMinor": "{minor}"}.items()
}


@dataclass(frozen=True)
class Build:
    """`programs` gives each one's package; a name that ends in .test is that package's tests.

    `stamps` are the variables in which upstream's own build would write the version.
    """

    name: str
    folder: str
    module: str
    programs: dict[str, str]
    stamps: dict[str, str]

    @property
    def home(self) -> Path:
        return Path(__file__).parent / self.folder

    @property
    def version(self) -> str:
        pinned = rf"^(?:require )?\s*{re.escape(self.module)} v(\S+)"
        return re.search(pinned, (self.home / "go.mod").read_text(), re.MULTILINE)[1]

    @property
    def minor(self) -> str:
        return self.version.rpartition(".")[0]

    @property
    def source(self) -> Source:
        pins = hashlib.sha256(b"".join((self.home / name).read_bytes() for name in ("go.mod", "go.sum")))
        return Source(self.name, (pins.hexdigest(), repr((self.programs, self.stamps))), self._install)

    def program(self, name: str) -> Path:
        return self.source.require() / "bin" / name

    def code(self) -> Path:
        """The module's own files."""
        self._go("mod", "download", self.module)
        return Path(self._go("list", "-m", "-f={{.Dir}}", self.module).strip())

    def output_of(self, file: Path) -> str:
        """Runs a Go program of our own that imports this upstream's packages."""
        return self._go("run", *FLAGS, "-ldflags=-s -w", file)

    def _go(self, *arguments: str | Path) -> str:
        return run("go", "-C", self.home, *arguments, settings=SETTINGS)

    def _install(self, folder: Path, _: tuple[str, ...]) -> None:
        what = f"{self.name} {self.version}"
        progress(f"Building {what}. This happens once.")
        started = reported = time.monotonic()
        total = len(self._go("list", "-deps", *self.programs.values()).split())
        compiled = 0
        for name, package in self.programs.items():
            for _ in self._compile(package, folder / "bin" / name):
                compiled += 1
                if time.monotonic() > reported + SECONDS_BETWEEN_REPORTS:
                    progress(f"{what}: at {name}, {compiled} of at most {total} packages")
                    reported = time.monotonic()
        progress(f"Built {what} in {time.monotonic() - started:.0f} s.")

    def _compile(self, package: str, target: Path) -> Iterator[str]:
        """Yields each package that Go's cache did not have."""
        major, minor, _ = self.version.split(".")
        stamps = " ".join(f"-X {variable}={value}" for variable, value in self.stamps.items())
        linking = f"-ldflags=-s -w {stamps.format(version=self.version, major=major, minor=minor)}"
        verb = ("test", "-c", "-vet=off") if target.suffix == ".test" else ("build", "-v")
        command = ["go", "-C", self.home, *verb, *FLAGS, linking, "-o", target, package]
        said = []
        with subprocess.Popen(command, env=os.environ | SETTINGS, stderr=subprocess.PIPE, text=True) as go:
            for line in go.stderr:
                said.append(line)
                yield line
        if go.returncode:
            raise AssertionError(f"{package} does not build:\n{''.join(said[-20:])}")


def _kubernetes(folder: str) -> Build:
    names = (
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
        "kubelet",
        "kube-proxy",
        "kubectl",
    )
    programs = {name: f"k8s.io/kubernetes/cmd/{name}" for name in names}
    return Build(folder, folder, "k8s.io/kubernetes", programs, KUBERNETES_VERSION)


KUBERNETES = _kubernetes("kubernetes")
PREVIOUS_KUBERNETES = _kubernetes("kubernetes-previous")
ETCD = Build(
    "etcd",
    "etcd",
    "go.etcd.io/etcd/server/v3",
    {
        "etcd": "go.etcd.io/etcd/server/v3",
        "etcdctl": "go.etcd.io/etcd/etcdctl/v3",
        "etcdutl": "go.etcd.io/etcd/etcdutl/v3",
    },
    {},
)
CONTAINERD = Build(
    "containerd",
    "containerd",
    "github.com/containerd/containerd/v2",
    {
        name: f"github.com/containerd/containerd/v2/cmd/{name}"
        for name in ("containerd", "containerd-shim-runc-v2", "ctr")
    },
    {"github.com/containerd/containerd/v2/version.Version": "v{version}"},
)
COREDNS = Build(
    "coredns", "coredns", "github.com/coredns/coredns", {"coredns": "github.com/coredns/coredns"}, {}
)
CRI_TOOLS = Build(
    "cri-tools", "cri-tools", "sigs.k8s.io/cri-tools", {"crictl": "sigs.k8s.io/cri-tools/cmd/crictl"}, {}
)
CONFORMANCE = Build(
    "conformance",
    "kubernetes",
    "k8s.io/kubernetes",
    {
        "agnhost": "k8s.io/kubernetes/test/images/agnhost",
        "nnp": "k8s.io/kubernetes/test/images/nonewprivs",
        "sample-apiserver": "k8s.io/sample-apiserver",
        "ginkgo": "github.com/onsi/ginkgo/v2/ginkgo",
        "e2e.test": "k8s.io/kubernetes/test/e2e",
    },
    KUBERNETES_VERSION,
)
METALLB = Build(
    "metallb",
    "metallb",
    "go.universe.tf/metallb",
    {name: f"go.universe.tf/metallb/{name}" for name in ("controller", "speaker")},
    {},
)
LOCAL_PATH = Build(
    "local-path",
    "local-path",
    "github.com/rancher/local-path-provisioner",
    {"local-path-provisioner": "github.com/rancher/local-path-provisioner"},
    {},
)
METRICS_SERVER = Build(
    "metrics-server",
    "metrics-server",
    "sigs.k8s.io/metrics-server",
    {"metrics-server": "sigs.k8s.io/metrics-server/cmd/metrics-server"},
    {"k8s.io/client-go/pkg/version.gitVersion": "v{version}"},
)


def _compile_pause(folder: Path, _: tuple[str, ...]) -> None:
    (folder / "bin").mkdir(parents=True)
    run("cc", "-Os", "-static", "-o", folder / "bin/pause", KUBERNETES.code() / "build/pause/linux/pause.c")


PAUSE = Source("pause", (KUBERNETES.version,), _compile_pause)
