"""Measure what kubegen's own programs take up on an idle worker of the lab."""

import json
from collections.abc import Iterator

from tests.lab.cluster import Cluster
from tests.lab.store import store
from tests.toolbox import nix

INVENTORY = "name: bench\nnodes: {cp1: {role: control-plane, address: 10.0.0.11}, w1: {address: 10.0.0.21}}"


def lines() -> Iterator[str]:
    with Cluster(INVENTORY) as cluster:
        worker = cluster.up()["w1"]
        listing = nix.run("path-info", "--json", "--recursive", "--store", store.root, worker.system.path)
        sizes = {path[44:]: info["narSize"] / 1e6 for path, info in json.loads(listing.stdout).items()}
        yield f"The worker's closure has {sum(sizes.values()):.2f} MB."
        yield f"kubegen-node has {sizes.get('kubegen-node', 0):.2f} MB."
        for unit in ("kubegen-keys", "kubegen-routes-ipv4", "kubegen-peers"):
            memory = worker.succeed(f"grep ^Pss: /proc/{worker.unit_property(unit, 'MainPID')}/smaps_rollup")
            yield f"{unit} takes {int(memory.split()[1]) / 1000:.1f} MB of memory."
