"""What the operations say before they contact any machine."""

import json
import subprocess

import pytest

from kubegen.errors import KubegenError
from kubegen.etcd import restore
from kubegen.nix.flags import Flags
from kubegen.snapshots.contents import Snapshot
from tests.site import CP, W1, described


@pytest.fixture(autouse=True)
def no_programs(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", lambda command, **_: pytest.fail(f"{command} was started"))


def test_stale_output_and_placeholders_are_not_deployed(site):
    site.write(described("", CP, W1)).render()
    output = site.refuses("deploy")
    assert "kubegen hardware cp1" in output and "kubegen hardware w1" in output
    site.edit("192.0.2.21", "192.0.2.22")
    assert "is not up to date" in site.refuses("deploy")


@pytest.mark.parametrize(
    ("passed", "told"),
    [
        (["--target-host", "box"], "is set by kubegen"),
        (["--flake=."], "is set by kubegen"),
        (["--rollback"], "kubegen rollback"),
        (["--option", "cores"], "expected 2 arguments"),
        (["--repair"], "nix-store --verify"),
        (["--upgrade"], "nix flake update nixpkgs"),
        (["--elevate=run0"], "without a password"),
        (["--ask-sudo-password"], "without a password"),
        (["--json"], "before the --"),
        (["--nonsense"], "unrecognized arguments: --nonsense"),
    ],
)
def test_flags_that_are_wrong_or_would_deploy_something_unchecked_are_refused(passed, told):
    with pytest.raises(KubegenError, match=told):
        Flags.parse(passed)


def test_each_flag_goes_to_the_step_that_it_is_for():
    passed = "-Lj4 --override-input a path:/b?x=y --build-host big --offline -Ic=/d -s --sudo -p mine"
    flags = Flags.parse(passed.split())
    assert flags.evaluate == ["--override-input", "a", "path:/b?x=y", "--offline", "--include", "c=/d"]
    assert flags.build == ["--print-build-logs", "--max-jobs", "4", "--offline"]
    assert flags.copy == ["--offline", "--substitute-on-destination"]
    assert (flags.build_host, flags.profile) == ("big", "/nix/var/nix/profiles/system-profiles/mine")


def test_k3s_defragments_by_itself(site):
    site.write(described("distribution: k3s")).render()
    assert "restart it on one server at a time" in site.refuses("etcd", "defragment")


@pytest.mark.parametrize("content", [b"", b"short", bytes(8224)])
def test_a_file_that_is_no_snapshot_is_not_restored(site, content):
    site.write(described()).render()
    (site.home / "file").write_bytes(content)
    assert "not a whole snapshot" in site.refuses("etcd", "restore", site.home / "file", "--yes")


def test_a_snapshot_goes_neither_into_the_flake_nor_over_a_file(site):
    site.write(described()).render()
    assert "is inside the flake" in site.refuses("etcd", "snapshot", "backup.db")
    (site.home / "old.db").touch()
    assert "exists" in site.refuses("etcd", "snapshot", site.home / "old.db")


def test_hardware_never_replaces_a_configuration_of_the_users(site):
    site.write(described()).render()
    (site / "hosts/cp1/configuration.nix").write_text("{ } # once ../../modules/flake/placeholder.nix\n")
    assert "is not the placeholder" in site.refuses("hardware", "cp1")


def test_a_second_restore_of_one_snapshot_goes_beyond_the_first_without_knowing_of_it():
    found, day = Snapshot(None, revision=500, objects=1, secrets=0), 86400
    first = found.revision + restore.bump(found, current=900, now=20000 * day)
    assert found.revision + restore.bump(found, current=0, now=20001 * day) > first + 500 * day
    assert found.revision + restore.bump(found, current=first * 2, now=20001 * day) > first * 2


def test_a_reissued_certificate_needs_attention_until_it_is_exported(site):
    def waiting(status):
        rows = json.loads(site.run("keys", "status", "--json", status=status).stdout)["certificates"]
        return {row["node"] for row in rows if row["attention"]}

    site.write(described("", CP, W1)).render()
    assert waiting(0) == set()
    site.run("keys", "renew")
    assert waiting(1) == {"cp1", "w1"}
    site.run("keys", "export", "w1", "--to", site.home / "w1")
    assert waiting(1) == {"cp1"}
    site.run("keys", "export", "cp1", "--tar", site.home / "cp1.tar")
    assert waiting(0) == set()
    site.edit("nodes:", "apiServer: {extraSANs: api.example.org}\nnodes:").render()
    assert waiting(1) == {"cp1"}
