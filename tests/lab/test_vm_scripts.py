"""The examples' NixOS tests: their own machines and their own scripts, with the lab in place of QEMU."""

import contextlib
import shutil
import sys

import pytest

from tests.toolbox import nix

from . import evaluate
from .cluster import in_parallel
from .lab import Lab
from .node import Node


@contextlib.contextmanager
def subtest(name):
    print(name)
    yield


@pytest.mark.long
@pytest.mark.parametrize("example", ["single", "ha", "ipv6-impermanent", "dual-stack-external-etcd"])
def test_script_passes(example):
    with Lab() as lab:
        flake = lab.folder / "flake"
        flake.mkdir()
        shutil.copy(nix.PROJECT / f"examples/{example}.yaml", flake / "cluster.yaml")
        lab.run(
            sys.executable, "-m", "kubegen", "render", "--no-keys", flake / "cluster.yaml", cwd=nix.PROJECT
        )
        derivations, script = evaluate.vm_test(flake, "cluster")
        machines = [lab.add(name, system) for name, system in evaluate.built(derivations).items()]
        driver = {
            "machines": machines,
            "subtest": subtest,
            "start_all": lambda: in_parallel(Node.start, machines),
        }
        exec(compile(script, f"<testScript of {example}>", "exec"), driver)
