"""What each release stored opens whole. tests/fixtures/README.md says how these files were made."""

import os
import shutil

import pytest

from kubegen.cluster import lock
from tests.site import ROOT, changed, snapshot
from tests.toolbox import program

FORMATS = sorted((ROOT / "tests/fixtures").glob("format-*"))
CHANGING = {"format", "state", "machines"}


def opens_whole(site, *store):
    """A render may rewrite the modules, and renew leaves that have grown old. It keeps all else."""
    before = site.lock
    site.render(*store)
    site.render("--check", *store)
    assert site.lock["format"] == lock.FORMAT > before["format"]
    assert {key: site.lock[key] for key in before.keys() - CHANGING} == {
        key: before[key] for key in before.keys() - CHANGING
    }
    assert all(
        known.items() <= site.lock["machines"][name].items() for name, known in before["machines"].items()
    )
    assert site.lock["state"]["serial"] >= before["state"]["serial"]
    site.run("kubeconfig", *store)
    for node in before["etcdMembers"]:
        assert site.run("keys", "export", node, "--tar", "-", *store).stdout_bytes


@pytest.mark.parametrize("kind", ["plain", "k3s"])
@pytest.mark.parametrize("release", FORMATS, ids=lambda path: path.name)
def test_a_lock_and_its_store(site, release, kind):
    shutil.copytree(release / kind / "cluster", site.folder, dirs_exist_ok=True)
    store = shutil.copytree(release / kind / "throwaway-keys", site.home / "keys")
    before = snapshot(store)
    opens_whole(site, "--keys", store)
    assert not [path for path in changed(before, snapshot(store)) if path.startswith("authority/")]


@pytest.mark.parametrize("release", FORMATS, ids=lambda path: path.name)
def test_an_encrypted_store(site, release):
    shutil.copytree(release / "sealed/cluster", site.folder, dirs_exist_ok=True)
    site.environment["KUBEGEN_IDENTITY"] = str(release / "sealed/throwaway-identity.txt")
    site.environment["PATH"] = f"{program('age').parent}{os.pathsep}{os.environ['PATH']}"
    opens_whole(site)
    assert (site / "hosts/box/keys.age").exists()


def test_a_lock_of_format_1_with_the_second_releases_fields(site):
    shutil.copytree(FORMATS[0] / "installed", site.folder, dirs_exist_ok=True)
    before = site.lock["machines"]
    assert (site.lock["format"], before["box"]["diskId"], before["box"]["installations"]) == (
        1,
        "0123abcd",
        2,
    )
    site.render("--no-keys")
    assert (site.lock["format"], site.lock["machines"]) == (lock.FORMAT, before)
    assert 'diskId = "0123abcd";' in (site / "hosts/box/machine.nix").read_text()
