"""Upstream's `[Feature:NetworkPolicy]` specs, on `network.policy`."""

import socket

import pytest

from tests.lab import lab, programs
from tests.toolbox import go
from tests.toolbox.sources import progress

from .specs import running, specs

pytestmark = pytest.mark.conformance


def has_sctp():
    try:
        socket.socket(proto=socket.IPPROTO_SCTP).close()
    except OSError:
        return False
    return True


def test_every_network_policy_spec_passes():
    lab.require()
    programs.require("kube-router")
    source = (go.CONFORMANCE.code() / "test/e2e/network/netpol/network_policy.go").read_text()
    selection = ["--procs=3", r"--focus=\[Feature:NetworkPolicy\]"]
    if not has_sctp():
        progress("This kernel has no SCTP, so the specs that need it are left out.")
        selection.append(r"--skip=\[Feature:SCTPConnectivity\]")
        source = source.partition("feature.SCTPConnectivity")[0]  # they come last
    with running() as cluster:
        states = specs(cluster, "network-policy", *selection)
    failed = sorted(name for name, state in states.items() if state != "passed")
    progress(f"{len(states) - len(failed)} of {len(states)} NetworkPolicy specs passed.")
    assert failed == []
    assert len(states) == source.count("feature.NetworkPolicy")
