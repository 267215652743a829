"""Limits count the whole input and output, and work grows with the nodes and no faster."""

import cProfile
import pstats
import time

import pytest

from tests.site import CP, Site, described

# Six levels of nine aliases each: 600,000 values.
ALIASES = ", ".join(
    f"{name}: &{name} [{', '.join([f'*{before}' if before else 'x'] * 9)}]"
    for before, name in zip(["", *"abcde"], "abcdef", strict=True)
)
MANIFEST = f"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: big}}, data: {{{ALIASES}}}}}\n"
POOL = "network: { pods: 10.128.0.0/9 }\npools: { p: { count: 4999, firstAddress: 172.16.0.1 } }"


@pytest.mark.parametrize(
    ("top", "words"),
    [
        (f"manifests: {{ a: {['big.yaml'] * 100} }}", "the inventory and its files hold more than"),
        (f"manifests: { {f'm{n}': 'big.yaml' for n in range(100)} }", "and its files hold more than"),
        (f"manifests: {{ a: [&t {MANIFEST!r}{', *t' * 99}] }}".replace("\\n", ""), "hold more than"),
        (f"{POOL}\ndefaults: {{ kubelet: {{ settings: {{ {ALIASES} }} }} }}", "written out for every node"),
        (POOL.replace("1 }", f"1, containerd: {{ settings: {{ {ALIASES} }} }} }}"), "pools.p: written out"),
    ],
    ids=["one list", "many names", "text", "defaults", "pool"],
)
def test_what_multiplies_is_refused_quickly(site, top, words):
    (site / "big.yaml").write_text(MANIFEST)
    site.write(described(top))
    start = time.process_time()
    assert words in site.run("validate", status=1).output
    assert time.process_time() - start < 2


def calls(site, *command, status=0):
    """A count of function calls, which unlike a time is the same on every run."""
    with cProfile.Profile() as profile:
        site.run(*command, status=status)
    return pstats.Stats(profile).total_calls


def workers(site, count, more=""):
    lines = (f"w{n}: {{ address: 172.16.{n // 250}.{n % 250 + 1}{more} }}" for n in range(count))
    return site.write(described("network: { pods: 10.128.0.0/9 }", CP, *lines))


@pytest.mark.parametrize("fault", [", lables: {}", ", pool: none", ", role: wroker"])
def test_the_same_fault_on_every_node(site, fault):
    workers(site, 1, fault).run("validate", status=1)
    small, large = (calls(workers(site, count, fault), "validate", status=1) for count in (40, 400))
    assert large < 11 * small


def test_a_renewal_before_any_delivery(tmp_path):
    costs = []
    for count in (40, 400):
        workers(site := Site(tmp_path / str(count)), count).render()
        costs.append(calls(site, "keys", "renew"))
    assert costs[1] < 11 * costs[0]
