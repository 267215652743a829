"""`status` on stand-in hosts."""

import time
from functools import partial
from pathlib import Path

import pytest

from benchmarks import standins
from benchmarks.measuring import KUBEGEN, Cost, side_by_side
from tests.lab.site import Site, host_key
from tests.site import Site as Folder
from tests.unit.operate.fleet import Fleet, inventory

PORT = 2222


def stand_ins(site: Site, home: Path, nodes: int, port: int) -> Folder:
    top = f"defaults: {{ ssh: {{ port: {port}, hostKey: {host_key(site['machine'])} }} }}"
    folder = Folder(home).write(inventory(3, nodes - 3, top))
    folder.render()
    with pytest.MonkeyPatch.context() as patches:
        fleet = Fleet(folder, patches)
    boxes = {box.address: box for box in fleet.boxes.values()}

    def answer(address: str, text: str, words: list[str], rest: bytes) -> bytes:
        probing = standins.PLANE_SECONDS if boxes[address].plane else standins.WORKER_SECONDS
        time.sleep(probing if "report identity" in text else standins.OTHER_SECONDS)
        return fleet.answer(boxes[address], text, words, rest) or b""

    standins.serve(site, "machine", port, answer)
    return folder


def status(rounds: int = 7) -> list[Cost]:
    """On 100 nodes, and on 5."""
    with Site("name: bench\nnodes: {machine: {role: control-plane, address: 10.0.0.11}}") as site:
        site.machines("machine")
        standins.route(site, "machine", "192.0.2.0/24")

        def look(folder: Folder) -> Cost:
            started = time.perf_counter()
            site.run(*KUBEGEN, "status", cwd=folder.folder, env=site.environment | folder.environment)
            return Cost(time.perf_counter() - started)

        folders = [stand_ins(site, site.folder / str(nodes), nodes, PORT + nodes) for nodes in (100, 5)]
        return side_by_side(rounds, *(partial(look, folder) for folder in folders))
