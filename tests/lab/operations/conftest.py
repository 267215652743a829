"""One cluster for all of these tests. Each leaves it healthy, with the same nodes."""

import copy
from collections.abc import Callable, Iterator

import pytest

from tests.lab.site import Site
from tests.lab.writer import Writer

INVENTORY = """
name: life
etcd: {snapshots: {keep: 2}}
defaults:
  ssh: {connectionTimeout: 5s, retryTimeout: 8s}
pools:
  planes: {role: control-plane}
nodes:
  cp1: {address: 10.0.0.11, pool: planes}
  cp2: {address: 10.0.0.12, pool: planes}
  cp3: {address: 10.0.0.13, pool: planes}
  w1: {address: 10.0.0.21, ssh: {user: admin}}
"""


@pytest.fixture(scope="package")
def first_deploy() -> Iterator[tuple[Site, str, Writer]]:
    with Site(INVENTORY) as site:
        site.machines(*site.inventory["nodes"])
        with Writer(site) as writer:
            output = site.deploy()
            writer.wait_for_writes()
        yield site, output, writer


@pytest.fixture
def site(first_deploy: tuple[Site, str, Writer]) -> Site:
    site = first_deploy[0]
    site.wait_until_ready(60)
    return site


@pytest.fixture
def change(site: Site) -> Iterator[Callable[..., None]]:
    """Renders the cluster with this Nix module on all nodes, or on some. Afterwards all is as it was."""
    site.deploy()
    inventory = copy.deepcopy(site.inventory)

    def apply(body: str, *names: str) -> None:
        (site.flake / "change.nix").write_text(f"{{ config, lib, pkgs, ... }}: {{ {body} }}")
        for name in names or site.inventory["nodes"]:
            site.inventory["nodes"][name]["modules"] = ["change.nix"]
        site.render()

    yield apply
    site.inventory = inventory
    (site.flake / "change.nix").unlink(missing_ok=True)
    site.deploy("--reboot")
