"""What each release stored opens whole. tests/fixtures/README.md says how these files were made."""

import os
import shutil

import pytest

from tests.site import ROOT, changed, snapshot
from tests.toolbox import program

FORMATS = sorted((ROOT / "tests/fixtures").glob("format-*"))


def opens_whole(site, *store):
    """A render may rewrite the modules, and renew leaves that have grown old. It keeps all else."""
    before = site.lock
    site.render(*store)
    site.render("--check", *store)
    assert site.lock | {"state": None} == before | {"state": None}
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
