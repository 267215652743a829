"""What kubegen calls an error stops the real program, and what it passes in silence does not."""

import os
import random
from itertools import islice

import pytest

from kubegen.inventory.programs import table
from tests.lab.cluster import Cluster
from tests.toolbox import go

from . import samples
from .running import AT_WORK, Running
from .samples import Sample

INVENTORY = """
name: judged
addons: { coredns: false }
nodes:
  box: { role: control-plane, address: 192.0.2.11 }
"""
SEED = os.environ.get("KUBEGEN_SEED", "kubegen")
BUILDS = [
    (name, build)
    for name in reversed(AT_WORK)
    for build in ([go.ETCD] if name == "etcd" else [go.KUBERNETES, go.PREVIOUS_KUBERNETES])
]
CURRENT = [(name, build) for name, build in BUILDS if build is not go.PREVIOUS_KUBERNETES]


def label(value):
    return getattr(value, "minor", value)


@pytest.fixture(scope="module")
def box():
    with Cluster(INVENTORY) as cluster:
        cluster.join(cluster["box"])
        cluster["box"].succeed("kubegen-etcd bootstrap")
        yield cluster["box"]


def disagreements(box, name, build, errors=None, groups=None):
    program, chance = table.of(name, build.minor), random.Random(f"{SEED} {name}")
    gates = samples.gates(program)
    by_verdict = {"error": [], "warning": [], "silent": []}
    for sample in samples.single(program) + gates:
        by_verdict[sample.verdict(program)].append(sample)
    for group in by_verdict.values():
        chance.shuffle(group)
    refused = by_verdict["error"][:errors]
    passed = list(islice(samples.packed(program, by_verdict["silent"], 25), groups))
    assert refused and passed

    box.wait_until_succeeds("kubegen-health && kubegen-kubectl get --request-timeout=5s node/box")
    with Running(box, name, build.program(name)) as running:
        assert running.stops(Sample()) is None
        for sample in refused:
            if not running.stops(sample):
                yield f"refused, but it runs: {sample}"
        for sample in passed:
            if words := running.stops(sample):
                yield f"passed, but it stops: {words}    {sample}"
    print(
        f"{program}: {len(refused)} refused, {len(passed)} groups of the {len(by_verdict['silent'])} passed"
    )


@pytest.mark.parametrize(("name", "build"), CURRENT, ids=label)
def test_a_seeded_choice(box, name, build):
    assert not (wrong := list(disagreements(box, name, build, errors=10, groups=1))), "\n".join(wrong)


@pytest.mark.long
@pytest.mark.parametrize(("name", "build"), BUILDS, ids=label)
def test_every_sample(box, name, build):
    assert not (wrong := list(disagreements(box, name, build))), "\n".join(wrong)
