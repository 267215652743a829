"""Remembered evaluations, against fresh ones by plain `nix eval`."""

import json
import os
import random
import shutil
import subprocess

import pytest
import yaml

from kubegen.nix import hosts, pinning
from kubegen.project import Project
from tests.toolbox import nix

INVENTORY = """
name: demo
nodes:
  cp: {role: control-plane, address: 192.0.2.10}
  a: {address: 192.0.2.11}
  b: {address: 192.0.2.12, modules: [site/module.nix]}
"""
# What a module puts into its system. Each of these reads something else.
READINGS = [
    '"nothing"',
    "builtins.readFile ./note",
    'builtins.readFile (./. + "/../cluster.yaml")',
    'builtins.readFile (dirOf ./. + "/cluster.yaml")',
    "builtins.toJSON (builtins.pathExists ./optional)",
    "builtins.toJSON (builtins.readDir ../hosts)",
    '"${./.}"',
    "toString ./note",
    "inputs.self.rev or inputs.self.dirtyRev",
    'builtins.readFile "${inputs.self}/README"',
    'builtins.readFile "${inputs.extra}/version"',
    'import "${inputs.extra}/revision.nix" inputs',
    "builtins.toJSON config.kubegen.cluster.nodes",
    "builtins.toJSON config.kubegen.manifests.objects",
    "inputs.self.nixosConfigurations.a.config.networking.domain",
]
PLACEHOLDER = "imports = [ ../../modules/flake/placeholder.nix ];"


class Checkout:
    """A git repository whose flake has one input more. Each method with a number makes one edit."""

    def __init__(self, site):
        self.site, self.inventory, self.extra = site, yaml.safe_load(INVENTORY), site.home / "extra"
        self.git("init")
        self.write("site/note", "0")
        self.write("README", "0")
        self.module(0)
        self.render()
        self.own_configuration(0)
        flake = (
            (site / "flake.nix")
            .read_text()
            .replace("github:NixOS/nixpkgs/nixos-unstable", f"path:{nix.tree('nixpkgs')}")
        )
        extra = f'  inputs.extra = {{ url = "path:{self.extra}"; flake = false; }};\n  outputs ='
        self.write("flake.nix", flake.replace("  outputs =", extra))
        self.extra.mkdir()
        (self.extra / "revision.nix").write_text('inputs: inputs.self.rev or "dirty"')
        self.git("add", "--all")
        self.lock(0)
        self.commit(0)

    def git(self, *words):
        identity = ("-c", "user.name=Tests", "-c", "user.email=tests@example.org")
        subprocess.run(["git", *identity, *words], cwd=self.site.folder, check=True, capture_output=True)

    def write(self, path, text):
        (self.site / path).parent.mkdir(exist_ok=True)
        (self.site / path).write_text(text)

    def render(self):
        self.site.write(yaml.safe_dump(self.inventory)).render("--no-keys")

    def module(self, number):
        text = READINGS[number % len(READINGS)]
        self.write("site/module.nix", f"{{ config, inputs, ... }}: {{ environment.etc.read.text = {text}; }}")

    def own_configuration(self, number):
        self.write("hosts/a/configuration.nix", f'{{ {PLACEHOLDER} networking.domain = "d{number}.test"; }}')

    def label(self, number):
        self.inventory["nodes"][("a", "cp")[number % 2]]["labels"] = {"tier": f"t{number}"}

    def manifest(self, number):
        item = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"m{number}"}}
        self.write("manifest.yaml", json.dumps(item))
        self.inventory["manifests"] = {"own": "manifest.yaml"}

    def chart(self, number):
        self.write("chart/Chart.yaml", f"{{apiVersion: v2, name: own, version: 1.0.{number}}}")
        self.inventory["charts"] = {"own": {"path": "chart"}}

    def worker(self, number):
        if not self.inventory["nodes"].pop("c", None):
            self.inventory["nodes"]["c"] = {"address": f"192.0.2.{20 + number % 200}"}

    def setting(self, number):
        self.inventory["defaults"] = {"sysctls": {"vm.max_map_count": 70000 + number}}

    def note(self, number):
        self.write("site/note", str(number))

    def optional(self, number):
        file = self.site / "site/optional"
        file.unlink() if file.exists() else file.touch()

    def readme(self, number):
        self.write("README", str(number))

    def lock(self, number):
        (self.extra / "version").write_text(str(number))
        nix.run("flake", "update", "--offline", "extra", cwd=self.site.folder)

    def commit(self, number):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", str(number))

    def edit(self, *kinds, number):
        for kind in kinds:
            getattr(self, kind)(number)
        self.render()
        self.git("add", "--all")

    def remembered(self, names=("a", "b", "cp"), flags=(), **options):
        """The systems' paths, and the hosts that had to be evaluated."""
        project, evaluated = Project.open(self.site.folder), []
        nodes, remembering = list(map(project.cluster().node, names)), hosts.Remembering(project, **options)
        found = hosts.evaluate(project.flake, nodes, ["--offline", *flags], evaluated.append, remembering)
        return {name: found[name].system.path for name in names}, sorted(evaluated)

    def fresh(self, name):
        attribute = f".#nixosConfigurations.{name}.config.system.build.toplevel"
        return nix.run(
            "eval", "--raw", "--offline", "--no-eval-cache", attribute, cwd=self.site.folder
        ).stdout


@pytest.fixture
def checkout(site, monkeypatch):
    for name, value in (nix.environment() | site.environment).items():
        monkeypatch.setenv(name, value)
    return Checkout(site)


def test_a_worker_is_neither_changed_nor_evaluated_by_what_is_not_its_own(checkout):
    before, _ = checkout.remembered(["b"])
    checkout.edit("label", "manifest", "chart", "worker", "own_configuration", "readme", "commit", number=1)
    assert checkout.remembered(["b"]) == (before, [])
    assert checkout.fresh("b") == before["b"]


@pytest.mark.long
def test_each_remembered_path_is_a_fresh_evaluations_after_random_edits(checkout):
    chance = random.Random(os.environ.get("KUBEGEN_SEED", "0"))
    kinds = ["own_configuration", "label", "manifest", "chart", "worker", "setting", "note", "optional"]
    kinds += ["readme", "lock", "commit", "module", "module"]
    spared = 0
    for step, kind in enumerate(chance.sample(kinds * 2, 2 * len(kinds))):
        checkout.edit(kind, number=chance.randrange(1, 1000))
        paths, evaluated = checkout.remembered()
        for name in paths.keys() - {*evaluated}:
            assert paths[name] == checkout.fresh(name), f"{name}, after {kind} in step {step}"
            spared += 1
    assert spared > 20


@pytest.mark.long
@pytest.mark.parametrize(
    ("number", "kind"),
    list(
        enumerate(
            [
                *("note", "label", "label", "optional", "worker", "note", "readme", "commit"),
                *("readme", "lock", "commit", "worker", "manifest", "own_configuration"),
            ],
            1,
        )
    ),
)
def test_a_host_is_evaluated_again_once_what_it_reads_has_changed(checkout, number, kind):
    checkout.edit("module", "commit", number=number)
    before, _ = checkout.remembered(["b"])
    assert checkout.remembered(["b"]) == (before, [])
    checkout.edit(kind, number=1)
    assert checkout.remembered(["b"])[0] != before


@pytest.mark.long
def test_a_cache_that_is_damaged_or_gone_costs_only_time(checkout):
    first, folder = checkout.remembered(["a"]), checkout.site.home / "cache/kubegen/evaluations"
    (entry,) = folder.iterdir()
    text = entry.read_text()
    for damaged in (text.replace(first[0]["a"], "/nix/store/other"), text[:100], "[]"):
        entry.write_text(damaged)
        assert checkout.remembered(["a"]) == first
    shutil.rmtree(folder)
    folder.write_text("in the way")
    assert checkout.remembered(["a"]) == first


@pytest.mark.long
def test_a_flag_an_impure_evaluation_and_a_collected_derivation_each_evaluate(checkout):
    checkout.edit("own_configuration", number=random.randrange(10**9))
    paths, _ = first = checkout.remembered(["a"])
    assert checkout.remembered(["a"], afresh=True) == first
    assert checkout.remembered(["a"], ["--impure"]) == checkout.remembered(["a"], ["--impure"]) == first
    (entry,) = (checkout.site.home / "cache/kubegen/evaluations").iterdir()
    nix.run("store", "delete", json.loads(entry.read_text())[1]["system"]["derivation"])
    assert checkout.remembered(["a"], running=paths) == (paths, [])
    assert checkout.remembered(["a"], running={"a": "an older system"}) == first


def test_a_local_input_is_what_nix_makes_of_its_folder_after_each_edit(site, monkeypatch):
    for name, value in (nix.environment() | site.environment).items():
        monkeypatch.setenv(name, value)
    (folder := site.home / "an input").mkdir()
    (site / "flake.nix").write_text(
        '{ inputs.own = { url = "github:example/own"; flake = false; };'
        ' outputs = { own, ... }: { seen = "${own} ${own.lastModifiedDate}"; }; }'
    )
    given, seen = ["--override-input", "own", f"path:{site.home}/an%20input"], set()
    for text in ("one", "two", "two"):
        (folder / "file").write_text(text)
        os.utime(folder / "file", (2e9, 2e9))
        pinned = pinning.pinned(given)
        assert pinned == pinning.pinned(given) != given
        answers = {nix.run("eval", *words, ".#seen", cwd=site.folder).stdout for words in (given, pinned)}
        assert len(answers) == 1
        seen |= answers
    assert len(seen) == 2
