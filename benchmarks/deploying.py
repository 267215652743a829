"""What a deployment costs: with nothing to change, and with one change in a small and a large cluster."""

import statistics
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import KUBEGEN, Cost, side_by_side, timed
from benchmarks.standins import Crowd
from tests.lab.site import Site, logins, services, table
from tests.toolbox import nix, program

INVENTORY = "name: bench\nnodes:\n" + "".join(
    f"  n{number}: {{role: {'control-plane' if number < 3 else 'worker'}, address: 10.0.0.{11 + number}}}\n"
    for number in range(8)
)
CROWDED = """
name: bench
network: {tunnel: vxlan, pods: 10.128.0.0/9}
nodes: {cp: {role: control-plane, address: 10.0.0.11}, machine: {address: 10.0.0.12}}
"""


class Result(NamedTuple):
    deployment: Cost
    one_by_one: Cost
    connections: float
    """For each node."""


def plain(environment: Mapping[str, str]) -> dict[str, str]:
    """With Nix's own heap size, as people have it."""
    return {name: value for name, value in environment.items() if name != "GC_INITIAL_HEAP_SIZE"}


def one_by_one(flake: Path, names: list[str]) -> Cost:
    words = (program("nix"), "eval", "--no-eval-cache", *nix.overrides("nixpkgs"))
    systems = (f".#nixosConfigurations.{name}.config.system.build.toplevel.drvPath" for name in names)
    return Cost(sum(timed((*words, each), flake, plain(nix.environment())).seconds for each in systems))


def deployment(site: Site, *switched: str) -> Cost:
    started = time.perf_counter()
    said = site.run(*KUBEGEN, *site.deploy_words(), cwd=site.home, env=site.environment, timeout=1500).stdout
    seconds = time.perf_counter() - started
    assert {name for name, state in table(said).items() if state != "unchanged"} == set(switched), said
    return Cost(seconds)


def unchanged(rounds: int = 3) -> Result:
    with Site(INVENTORY) as site:
        site.environment = plain(site.environment) | {"LAB_WHOLE": "1"}
        site.machines(*site.inventory["nodes"])
        site.deploy()
        before = {name: (services(node), logins(node)) for name, node in site.nodes.items()}
        ours, theirs = side_by_side(
            rounds, lambda: deployment(site), lambda: one_by_one(site.flake, [*site.nodes])
        )
        assert all(services(site[name]) == units for name, (units, _) in before.items()), (
            "something restarted"
        )
        opened = max(logins(site[name]) - count for name, (_, count) in before.items())
    return Result(ours, theirs, opened / rounds)


@contextmanager
def crowded(*, whole: bool) -> Iterator[tuple[Site, Crowd]]:
    """If `whole`, an evaluation costs what a host's real system does, besides the lab's."""
    with Site(CROWDED) as site:
        site.environment = plain(site.environment) | {"LAB_WHOLE": "1" * whole}
        site.machines(*site.inventory["nodes"])
        crowd = Crowd(site, "machine")
        site.deploy()
        site.kubegen("kubeconfig", "--output", site.kubeconfig)
        yield site, crowd


def changes(rounds: int = 3) -> Iterator[tuple[Cost, Cost]]:
    """Yield the costs of a changed manifest and of a new worker, with 5 workers and then with 100."""
    with crowded(whole=True) as (site, crowd):
        for workers in (5, 100):
            crowd.grow(workers)
            deployment(site, "cp")
            sides = (
                [_manifest(site, workers + n) for n in range(rounds)],
                [_worker(site, workers + n) for n in range(rounds)],
            )
            manifest, worker = (Cost(statistics.median(cost.seconds for cost in side)) for side in sides)
            yield manifest, worker


def _manifest(site: Site, number: int) -> Cost:
    item = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "one"}, "data": {"a": str(number)}}
    site.inventory["manifests"] = {"one": item}
    site.render()
    return deployment(site, "cp")


def _worker(site: Site, number: int) -> Cost:
    """It is a real one, and leaves again."""
    site.inventory["nodes"][name := f"new{number}"] = {"address": f"10.0.0.{20 + number}"}
    site.render()
    site.machines(name)
    cost = deployment(site, "cp", name)
    site.kubegen("remove", name, "--yes")
    site.forget(name)
    return cost
