"""`python -m benchmarks [GROUP]...` prints the rows of docs/speed.md. `GROUPS` has their names."""

import compileall
import functools
import itertools
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
import yaml

import kubegen
import kubegen_node
from benchmarks import applying, commands, decrypting, deploying, footprint, looking
from benchmarks.growth import costs
from benchmarks.measuring import KUBEGEN, Cost, files_in, new_site, peak_memory, side_by_side, timed
from tests.toolbox import nix, program

FLOOR = Path(__file__).with_name("floor.py")
RENDER = (*KUBEGEN, "render")
UNJUDGED = (
    sys.executable,
    "-c",
    """import sys, types
for name in ("connections", "programs"):
    sys.modules[f"kubegen.cluster.checks.{name}"] = types.SimpleNamespace(check=lambda *_: None)
from kubegen.cli import main
main()""",
)
BARE = """{ lib, ... }: {
  nixpkgs.hostPlatform = "x86_64-linux";
  boot.loader.grub.enable = false;
  fileSystems."/" = { device = "/dev/vda"; fsType = "ext4"; };
  system.stateVersion = lib.trivial.release;
}"""

scratch = tempfile.TemporaryDirectory(prefix="kubegen-benchmarks-")
PARENT = Path(scratch.name)


def row(work: str, ours: Cost, reference: str, theirs: Cost) -> str:
    ratio = ours.seconds / theirs.seconds
    return f"| {work} | {ours.seconds:.3g} s | {reference} | {theirs.seconds:.3g} s | {ratio:.2f} |"


@functools.cache
def rendered(nodes: int) -> Path:
    timed(RENDER, site := new_site(PARENT, nodes))
    return site


def first_render(nodes: int) -> Cost:
    return timed(RENDER, new_site(PARENT, nodes))


def floor(nodes: int) -> Cost:
    files = files_in(rendered(nodes).parent)
    keys = {path.read_bytes() for path in files if path.name.endswith("-key.pem")}
    return timed((sys.executable, FLOOR, "out", str(len(keys)), str(len(files))), new_site(PARENT, 0))


def render() -> Iterator[str]:
    for nodes in (3, 100, 1000):
        ours, least = side_by_side(9, functools.partial(first_render, nodes), functools.partial(floor, nodes))
        yield row(f"first render of {nodes:,} nodes", ours, "baseline", least)

    def identities() -> dict[Path, int]:
        return {path: path.stat().st_ctime_ns for path in rendered(1000).parent.rglob("*")}

    before = identities()
    ours, least = side_by_side(5, lambda: timed(RENDER, rendered(1000)), lambda: floor(1000))
    assert identities() == before, "a render with nothing to change wrote something"
    yield row("render of 1,000 unchanged nodes", ours, "baseline", least)
    ours, least = side_by_side(9, lambda: timed((*KUBEGEN, "--help"), rendered(3)), lambda: floor(3))
    yield row("`--help`", ours, "baseline for 3 nodes", least)


def validate() -> Iterator[str]:
    for nodes in (3, 1000):
        sides = (
            functools.partial(timed, (*each, "validate"), rendered(nodes)) for each in (KUBEGEN, UNJUDGED)
        )
        ours, without = side_by_side(15, *sides)
        yield row(f"`validate` of {nodes:,} nodes", ours, "without the settings checks", without)


def scale() -> Iterator[str]:
    large, small = side_by_side(3, lambda: first_render(5000), lambda: first_render(500))
    yield row("first render of 5,000 nodes", large, "500 nodes", small)
    sizes = [sum(path.stat().st_size for path in files_in(rendered(n))) / 1e6 for n in (5000, 500)]
    yield f"5,000 nodes take {large.megabytes:.0f} MB of memory and write {sizes[0]:.3g} MB."
    yield f"500 nodes write {sizes[1]:.3g} MB."


def growth() -> Iterator[str]:
    """The table of large inventories: the plain store's columns, then the encrypted one's."""
    cells: dict[str, list[str]] = {}
    for encrypted in (False, True):
        large, small = (dict(costs(PARENT, nodes, encrypted=encrypted)) for nodes in (5000, 500))
        for work, cost in large.items():
            ratio = cost.seconds / small[work].seconds
            cells.setdefault(work, []).append(f"{cost.seconds:.3g} s | {ratio:.1f}")
        peak = max(cost.megabytes for cost in large.values())
        cells.setdefault("the most memory that any of these takes", []).append(f"{peak:.0f} MB |")
    return (f"| {work} | {' | '.join(own)} |" for work, own in cells.items())


def kubeadm() -> Iterator[str]:
    def by_kubeadm() -> Cost:
        """Each control plane's certificates and kubeconfigs, and each worker's kubelet.conf."""
        site, seconds = new_site(PARENT, 100), 0.0
        version = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
        for name, node in yaml.safe_load((site / "cluster.yaml").read_text())["nodes"].items():
            own = {
                "kind": "InitConfiguration",
                "localAPIEndpoint": {"advertiseAddress": node["address"]},
                "nodeRegistration": {"name": name, "criSocket": "unix:///none"},
            }
            shared = {
                "kind": "ClusterConfiguration",
                "kubernetesVersion": "v1.34.0",
                "certificatesDir": str(site / "pki"),
                "encryptionAlgorithm": "ECDSA-P256",
            }
            (site / "kubeadm.yaml").write_text(yaml.safe_dump_all([version | own, version | shared]))
            phases = [["kubeconfig", "kubelet", f"--kubeconfig-dir={name}"]]
            if node["role"] == "control-plane":
                phases = [["certs", "all"], ["kubeconfig", "all", f"--kubeconfig-dir={name}"]]
                for leaf in (path for path in files_in(site / "pki") if not path.stem.endswith(("ca", "sa"))):
                    leaf.unlink()
            for phase in phases:
                seconds += timed(
                    (program("kubeadm"), "init", "phase", *phase, "--config=kubeadm.yaml"), site
                ).seconds
        return Cost(seconds)

    ours, theirs = side_by_side(3, lambda: first_render(100), by_kubeadm)
    yield row("first render of 100 nodes", ours, "kubeadm", theirs)


def evaluation() -> Iterator[str]:
    inputs, environment = nix.overrides("nixpkgs"), nix.environment()

    def host(site: Path, name: str) -> Cost:
        attribute = f".#nixosConfigurations.{name}.config.system.build.toplevel.drvPath"
        return timed((program("nix"), "eval", "--no-eval-cache", *inputs, attribute), site, environment)

    bare = new_site(PARENT, 0)
    (bare / "flake.nix").write_text(
        '{ inputs.nixpkgs.url = "github:NixOS/nixpkgs"; outputs = { nixpkgs, ... }: '
        f"{{ nixosConfigurations.bare = nixpkgs.lib.nixosSystem {{ modules = [ ({BARE}) ]; }}; }}; }}"
    )
    sides = (lambda: host(bare, "bare"), lambda: host(rendered(3), "n0"), lambda: host(rendered(1000), "n0"))
    side_by_side(1, *sides)  # the first evaluation also writes its derivations
    plain, small, large = side_by_side(7, *sides)
    yield row("evaluating a control plane, of 3 nodes", small, "a bare host", plain)
    yield row("evaluating a control plane, of 1,000 nodes", large, "a bare host", plain)

    def check(nodes: int) -> Cost:
        return timed((*KUBEGEN, "check", "--no-cache", "--", *inputs), rendered(nodes), environment)

    large, small = side_by_side(3, lambda: check(100), lambda: check(5))
    yield row("`check --no-cache` on 100 nodes", large, "5 nodes", small)


def hosts() -> Iterator[str]:
    check, environment = (
        (*KUBEGEN, "check", "--all", "--", *nix.overrides("nixpkgs")),
        deploying.plain(nix.environment()),
    )
    site, values = new_site(PARENT, 8), itertools.count(70000)
    listed = (site / "cluster.yaml").read_text()

    def after_a_change(side: Callable[[], Cost]) -> Cost:
        """Each side gets a change of its own, since the first to evaluate one also writes its derivations."""
        (site / "cluster.yaml").write_text(
            f"{listed}defaults: {{sysctls: {{vm.max_map_count: {next(values)}}}}}"
        )
        timed(RENDER, site)
        return side()

    sides = (
        lambda: timed(check, site, environment),
        lambda: deploying.one_by_one(site, [f"n{n}" for n in range(8)]),
    )
    ours, theirs = side_by_side(3, *(functools.partial(after_a_change, side) for side in sides))
    yield row("evaluating 8 hosts after a change to all", ours, "one `nix eval` for each host", theirs)
    yield f"Evaluating 100 hosts takes {peak_memory(check, rendered(100), environment) / 1000:.3g} GB."


def changes() -> Iterator[str]:
    small, large = deploying.changes()
    for at, work in enumerate(("one changed manifest", "one new worker")):
        yield row(f"`deploy` of {work}, with 100 workers", large[at], "5 workers", small[at])


def deploy() -> Iterator[str]:
    ours, theirs, connections = deploying.unchanged()
    yield row("`deploy` to 8 unchanged nodes", ours, "one `nix eval` for each host", theirs)
    yield f"Its SSH connections to each node: {connections:g}."


def status() -> Iterator[str]:
    large, small = looking.status()
    yield row("`status` on 100 nodes", large, "5 nodes", small)


def state() -> Iterator[str]:
    yield from (row(*measured) for measured in applying.rows())


def secrets() -> Iterator[str]:
    yield from (row(*measured) for measured in decrypting.rows(PARENT))


GROUPS = {
    "render": render,
    "validate": validate,
    "scale": scale,
    "growth": growth,
    "kubeadm": kubeadm,
    "nix": evaluation,
    "hosts": hosts,
    "deploy": deploy,
    "changes": changes,
    "status": status,
    "commands": lambda: commands.rows(PARENT),
    "state": state,
    "secrets": secrets,
    "footprint": footprint.lines,
}

# pip compiles what it installs, the floor's libraries too. A checkout may have no bytecode yet.
for package in (kubegen, kubegen_node):
    compileall.compile_dir(package.__path__[0], quiet=1)
with scratch:
    for group in sys.argv[1:] or GROUPS:
        try:
            for line in GROUPS[group]():
                print(line, flush=True)
        except pytest.skip.Exception as reason:
            print(f"{group} was skipped: {reason.msg}")
