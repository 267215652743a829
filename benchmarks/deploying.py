"""A deployment with nothing to change, on a lab of eight nodes."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from benchmarks.measuring import Cost, side_by_side, timed
from tests.lab.site import Site, logins, services, table
from tests.toolbox import nix, program

INVENTORY = "name: bench\nnodes:\n" + "".join(
    f"  n{number}: {{role: {'control-plane' if number < 3 else 'worker'}, address: 10.0.0.{11 + number}}}\n"
    for number in range(8)
)


class Result(NamedTuple):
    deployment: Cost
    one_by_one: Cost
    connections: float
    """For each node."""


def plain(environment: Mapping[str, str]) -> dict[str, str]:
    """With Nix's own heap size, as people have it."""
    return {name: value for name, value in environment.items() if name != "GC_INITIAL_HEAP_SIZE"}


def unchanged(rounds: int = 3) -> Result:
    with Site(INVENTORY) as site:
        site.machines(*site.inventory["nodes"])
        site.deploy()
        before = {name: (services(node), logins(node)) for name, node in site.nodes.items()}

        def deployment() -> Cost:
            started = time.perf_counter()
            command = ("sh", "-c", 'exec "$LAB_PYTHON" -m kubegen "$@"', "-", *site.deploy_words())
            output = site.run(
                *command, cwd=site.home, env=plain(site.environment) | {"LAB_WHOLE": "1"}
            ).stdout
            assert set(table(output).values()) == {"unchanged"}
            return Cost(time.perf_counter() - started)

        def one_by_one() -> Cost:
            words = (program("nix"), "eval", "--no-eval-cache", *nix.overrides("nixpkgs"))
            systems = (
                f".#nixosConfigurations.{name}.config.system.build.toplevel.drvPath" for name in site.nodes
            )
            return Cost(
                sum(timed((*words, each), site.flake, plain(nix.environment())).seconds for each in systems)
            )

        ours, theirs = side_by_side(rounds, deployment, one_by_one)
        assert all(services(site[name]) == units for name, (units, _) in before.items()), (
            "something restarted"
        )
        opened = max(logins(site[name]) - count for name, (_, count) in before.items())
    return Result(ours, theirs, opened / rounds)
