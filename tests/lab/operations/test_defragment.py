"""`etcd defragment` under writes. tests/lab/upkeep has the schedule, and a full etcd."""

import re

import pytest

from tests.lab.writer import Writer


@pytest.mark.parametrize("megabytes", [5, pytest.param(1000, marks=pytest.mark.long)])
def test_a_defragmentation_loses_no_write(site, megabytes):
    put = "head -c 1000000 /dev/urandom | kubegen-etcd ctl put /ballast/$each"
    site["cp1"].succeed(f"for each in $(seq {megabytes}); do {put}; done", timeout=900)
    try:
        with Writer(site) as of_one_server, site.undisturbed():
            said = site.kubegen("etcd", "defragment").stdout
            of_one_server.wait_for_writes()
    finally:
        deleted = site["cp1"].succeed("kubegen-etcd ctl del --prefix /ballast/ --write-out=json")
        if megabytes > 100:
            revision = re.search(r'"revision":(\d+)', deleted)[1]
            site["cp1"].succeed(f"kubegen-etcd ctl --command-timeout=2m compaction --physical {revision}")
            site.kubegen("etcd", "defragment")
    print(f"Longest pause for a client of one API server: {of_one_server.longest_pause():.1f} s")
    assert sorted(re.findall(r"(?m)^(cp\d): \d+ MiB before", said)) == ["cp1", "cp2", "cp3"]
    assert not of_one_server.lost()
