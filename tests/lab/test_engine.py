"""The lab itself: that it can fail, is sealed off, and leaves nothing behind."""

import errno
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.toolbox import nix

from .cluster import Cluster
from .waiting import eventually

INVENTORY = """
name: engine
nodes:
  box: { role: control-plane, address: [192.0.2.11, "2001:db8::11"], modules: [broken.nix] }
"""
FILES = {
    "broken.nix": """{
      systemd.services.broken = {
        wantedBy = [ "multi-user.target" ];
        script = "jq --version";
        serviceConfig = { Restart = "always"; RestartSec = 60; };
      };
    }"""
}
INTERRUPTED = """
import json, sys
from tests.lab.cluster import Cluster
from tests.lab.test_engine import FILES, INVENTORY

with Cluster(INVENTORY, FILES) as cluster:
    cluster["box"].start()
    client = cluster.spawn("sleep", "inf", start_new_session=True)
    traces = [cluster.folder, *cluster.groups, cluster["box"].path("/"), f"/proc/{client.pid}/ns/net"]
    print(json.dumps(list(map(str, traces))), flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def cluster():
    with Cluster(INVENTORY, FILES) as cluster:
        cluster["box"].start(bare=True)
        yield cluster


def test_a_unit_that_lacks_a_tool_on_its_path_crash_loops_and_fails_the_switch(cluster):
    box = cluster["box"]
    box.succeed("/usr/bin/jq --version")
    with pytest.raises(AssertionError, match=r"units failed: broken\.service\n"):
        box.switch()
    assert "jq: command not found" in box.journal("broken")


def test_the_outside_has_no_device_but_the_nodes_links_and_no_route_beyond(cluster):
    with cluster.outside():
        assert {name for _, name in socket.if_nameindex()} == {"lo", "lan", "far", "port1"}
        for family, address in ((socket.AF_INET, "203.0.113.1"), (socket.AF_INET6, "2001:db8:eeee::1")):
            with socket.socket(family) as client:
                assert client.connect_ex((address, 80)) == errno.ENETUNREACH


@pytest.mark.usefixtures("cluster")  # for its skip
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=lambda how: how.name)
def test_nothing_is_left_when_the_tests_are_interrupted(how):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPTED], cwd=nix.PROJECT, process_group=0, **pipes
    ) as tests:
        traces = list(map(Path, json.loads(tests.stdout.readline())))
        assert all(path.exists() for path in traces)
        os.killpg(tests.pid, how)
    eventually(lambda: not any(path.exists() for path in traces), "the lab to be removed", 60)
