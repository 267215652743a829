"""`etcd defragment` under writes. tests/lab/upkeep has the schedule, and a full etcd."""

import json
import re

import pytest

from tests.lab.site import LONGEST_PAUSE
from tests.lab.writer import Writer


def seconds_of_last_copy(node):
    *_, line = node.succeed("journalctl -u etcd -o cat | grep 'finished defragmenting'").splitlines()
    amounts = re.findall(r"([\d.]+)(ms|m|s)", json.loads(line)["took"])
    return round(sum(float(amount) * {"ms": 0.001, "s": 1, "m": 60}[unit] for amount, unit in amounts), 1)


@pytest.mark.parametrize("megabytes", [5, pytest.param(1000, marks=pytest.mark.long)])
def test_a_defragmentation_loses_no_write(site, megabytes):
    put = "head -c 1000000 /dev/urandom | kubegen-etcd ctl put /ballast/$each"
    site["cp1"].succeed(f"for each in $(seq {megabytes}); do {put}; done", timeout=900)
    try:
        with Writer(site) as of_one_server, site.undisturbed():
            said = site.kubegen("etcd", "defragment").stdout
            of_one_server.wait_for_writes()
        copying = {name: seconds_of_last_copy(site[name]) for name in ("cp1", "cp2", "cp3")}
    finally:
        deleted = site["cp1"].succeed("kubegen-etcd ctl del --prefix /ballast/ --write-out=json")
        if megabytes > 100:
            revision = re.search(r'"revision":(\d+)', deleted)[1]
            site["cp1"].succeed(f"kubegen-etcd ctl --command-timeout=2m compaction --physical {revision}")
            site.kubegen("etcd", "defragment")
    print(f"Longest pause for a client of one API server: {of_one_server.longest_pause():.1f} s")
    print(f"By etcd's own log, the copies took {copying} s")
    assert of_one_server.longest_pause() <= copying["cp1"] + LONGEST_PAUSE
    assert sorted(re.findall(r"(?m)^(cp\d): \d+ MiB before", said)) == ["cp1", "cp2", "cp3"]
    assert not of_one_server.lost()
