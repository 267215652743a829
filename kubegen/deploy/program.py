"""Find kubegen-node on the machines, and bring it to those whose system is from before it."""

from collections.abc import Collection

from kubegen.nix import arguments, evaluation
from kubegen.nix.building import Builder
from kubegen.nix.flags import Flags
from kubegen.nix.preview import Package
from kubegen.operation import Machine, Operation
from kubegen.project import Project
from kubegen.render import nix
from kubegen.support import resources

_FOR_PLATFORM = """program: system: folder: hosts:
let
  nixpkgs = (builtins.head (builtins.attrValues hosts)).pkgs.path;
  pkgs = import nixpkgs { inherit system; config = { }; overlays = [ ]; };
  package = program { inherit pkgs; folder = /. + folder; };
in
{ derivation = package.drvPath; path = package.outPath; built_on = system; }"""


def provide(project: Project, operation: Operation, machines: Collection[Machine]) -> dict[str, str]:
    """Return the program's path on each of these machines. Nothing that runs there changes."""
    paths = {machine.name: machine.program for machine in machines}
    if lacking := [machine for machine in machines if machine.facts and not machine.program]:
        platforms = {machine.platform for machine in lacking}
        built = {platform: _package(project, platform) for platform in platforms}
        packages = {machine.name: built[machine.platform] for machine in lacking}
        hosts = {machine.name: operation.host(machine.node) for machine in lacking}
        names = ", ".join(hosts)
        operation.log(f"An earlier kubegen has deployed {names}, so kubegen-node is copied there first.")
        Builder(hosts, packages, Flags(), operation.log).build_and_copy()
        paths |= {name: f"{package.path}/bin/kubegen-node" for name, package in packages.items()}
    return paths


def _package(project: Project, platform: str) -> Package:
    # The flake gives only its nixpkgs, since its modules may be those of the earlier kubegen.
    program = (resources.MODULES / "program.nix").read_text()
    function = f"({_FOR_PLATFORM}) ({program}) {nix.dumps(platform)} {nix.dumps(str(resources.NODE_PROGRAM))}"
    flags = ["--impure", *arguments.with_local_inputs(project)]
    return Package(**evaluation.apply_to_hosts(project.flake, function, flags))
