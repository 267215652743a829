"""A checkout that lacks what was deployed is refused. The repositories are real, and the machines are not."""

import shutil
import subprocess

import pytest

from tests.site import Site

BEHIND = "this checkout is behind the cluster"


def git(site, *words):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    subprocess.run(["git", *identity, *words], cwd=site.folder, check=True, capture_output=True)


def commit(site):
    git(site, "add", "--all")
    git(site, "commit", "--allow-empty", "--message=change")


def change(site):
    site.edit(
        "name: demo\n", "name: demo\nmanifests: { a: { apiVersion: v1, kind: A, metadata: { name: a } } }\n"
    )
    site.render()


def deploy(site, fleet, *flags):
    fleet.site = site
    site.run("deploy", *flags)
    fleet.record["serial"] = site.lock["state"]["serial"]


def clone(site, *flags):
    other = Site(site.home, "other")
    git(site, "clone", *flags, f"file://{site.folder}", other.folder)
    return other


@pytest.fixture
def fleet(make_fleet, site):
    fleet = make_fleet(planes=1)
    git(site, "init")
    commit(site)
    deploy(site, fleet)
    commit(site)
    return fleet


def test_a_clone_that_is_behind_is_told_to_pull_and_a_revert_goes_through(site, fleet):
    other = clone(site)
    change(site)
    commit(site)
    deploy(site, fleet)
    events, fleet.site = list(fleet.events), other
    for command in ("deploy", "status"):
        said = other.run(command, status=1).output
        assert BEHIND in said and "Run `git pull`" in said and "Run `kubegen deploy`" not in said
    assert fleet.events == events
    git(other, "pull")
    git(other, "revert", "--no-edit", "HEAD")
    deploy(other, fleet)
    assert BEHIND in site.run("deploy", status=1).output
    deploy(site, fleet, "--allow-behind")
    deploy(site, fleet)


def test_what_was_deployed_before_its_commit_holds_the_others_back_until_they_have_it(site, fleet):
    other = clone(site)
    (site / "hosts/w1/configuration.nix").write_text("{ edited = true; }")
    deploy(site, fleet)
    commit(other)
    assert "it lacks a change to hosts/w1/configuration.nix" in other.run("deploy", status=1).output
    commit(site)
    git(other, "pull", "--no-rebase", "--no-edit")
    deploy(other, fleet)


def test_a_clone_may_take_back_its_own_change_that_it_never_committed(site, fleet):
    change(site)
    deploy(site, fleet)
    git(site, "checkout", ".")
    deploy(site, fleet)


def test_a_commit_that_no_node_has_kept_may_be_amended(site, fleet):
    change(site)
    commit(site)
    fleet.on["switch cp1"] = lambda: setattr(fleet["cp1"], "says", {"problems": "kubelet has failed"})
    site.run("deploy", status=1)
    git(site, "commit", "--amend", "--message=again")
    deploy(site, fleet)


def test_the_serial_decides_without_git_and_after_another_tools_deployment(site, fleet):
    other = clone(site)
    change(site)
    commit(site)
    fleet.record["serial"] = 2
    assert "it has serial 1, and the cluster 2\n    Run `git pull`" in other.run("deploy", status=1).output
    git(site, "revert", "--no-edit", "HEAD")
    site.run("deploy", "--dry-run")
    shutil.rmtree(site / ".git")
    assert "it has serial 1, and the cluster 2\n    Get the newer" in site.run("deploy", status=1).output


def test_a_shallow_clone_is_told_so(site, fleet):
    assert "git fetch --unshallow" in clone(site, "--depth=1").run("deploy", status=1).output


def test_a_record_of_a_newer_format_is_refused(site, fleet):
    fleet["cp1"].deployed = fleet["cp1"].deployed.replace('"format":1', '"format":2')
    assert "Upgrade kubegen" in site.run("deploy", status=1).output
