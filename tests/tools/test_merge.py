"""Two branches each add a node. Real git merges them, and `kubegen merge` finishes that."""

import subprocess

import pytest

from tests.tools.team import opened, ssh_key
from tests.unit.operate.fleet import Fleet

IDENTITY = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgSign=false"]


def git(site, *words, check=True):
    command = ["git", *IDENTITY, "-c", "core.editor=true", *words]
    return subprocess.run(command, cwd=site.folder, check=check, capture_output=True, text=True).stdout


def commit(site):
    site.render()
    git(site, "add", ".")
    git(site, "commit", "--message=change")


def branches(team, how="merge", recipients=("first",)):
    """One adds the node a, the other z. Both get 10.244.2.0/24."""
    site = team.site.write(team.inventory(*recipients))
    git(site, "init", "--initial-branch=main")
    commit(site)
    for name, address, before in (("z", 32, None), ("a", 31, "  cp1:")):
        git(site, "checkout", "-b", name, "main")
        line = (
            f"  {name}: {{ address: 192.0.2.{address}, ssh: {{ hostKey: {ssh_key(team.home / name)} }} }}\n"
        )
        text = (site / "cluster.yaml").read_text()
        site.write(text.replace(before, line + before) if before else text + line)
        commit(site)
        assert site.lock["podRanges"][name] == ["10.244.2.0/24"]
    git(site, how, "z", check=False)
    return site


@pytest.mark.parametrize(("how", "recipients"), [("merge", ("first",)), ("rebase", ())])
@pytest.mark.parametrize(("kept", "moved"), [("a", "z"), ("z", "a")])
def test_the_deployed_node_keeps_its_range(team, how, recipients, kept, moved):
    site = branches(team, how, recipients)
    assert "kubegen merge" in site.refuses("render")
    assert f"{moved} gets the new pod range 10.244.3.0/24" in site.run("merge", "--keep", kept).output
    ranges = {name: own for name, (own,) in site.lock["podRanges"].items()}
    assert ranges == {
        "cp1": "10.244.0.0/24",
        "w1": "10.244.1.0/24",
        kept: "10.244.2.0/24",
        moved: "10.244.3.0/24",
    }
    assert site.lock["state"]["serial"] == 3
    git(site, "add", ".")
    git(site, how, "--continue")
    assert "warning" not in site.render("--check")


def test_neither_branchs_keys_are_lost(team):
    site = branches(team)
    before = {name: opened(site / f"hosts/{name}/keys.age", team.home / name) for name in "az"}
    for _ in range(2):
        assert "Issued" not in site.run("merge", "--keep", "z").output
    assert {name: opened(site / f"hosts/{name}/keys.age", team.home / name) for name in "az"} == before


def test_the_cluster_is_asked_which_was_deployed(team, monkeypatch):
    site = branches(team, recipients=())
    git(site, "merge", "--abort")
    git(site, "checkout", "z")
    site.render()
    fleet = Fleet(site, monkeypatch)
    git(site, "checkout", "--force", "a")
    git(site, "merge", "z", check=False)

    fleet["cp1"].reachable = False
    assert "--keep" in site.refuses("merge")
    fleet["cp1"].reachable = True
    site.run("merge")
    assert site.lock["podRanges"]["z"] == ["10.244.2.0/24"]


def test_taking_one_sides_lock_names_the_node_that_loses_its_range(team):
    site = branches(team, recipients=())
    git(site, "checkout", "--ours", "cluster.lock.json")
    assert "kubegen merge" in site.refuses("render")
    assert "z gets the pod range 10.244.3.0/24" in site.render("--force")
