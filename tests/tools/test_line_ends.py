"""A clone made by real git with `core.autocrlf=true`."""

import json
import subprocess

import pytest

from tests.site import Site, changed, snapshot
from tests.unit.machines.inventories import OPENSTACK

CHART = "charts: { app: { path: chart } }\nmanifests: { mine: mine.yaml }\n"
MANIFEST = "apiVersion: v1\nkind: ConfigMap\nmetadata: { name: mine }\ndata:\n  text: |\n    one\n    two\n"


def git(site, *words):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.org"]
    return subprocess.check_output(["git", *identity, *map(str, words)], cwd=site.folder, text=True)


def cloned(site):
    git(site, "init", "-q")
    git(site, "add", ".")
    git(site, "commit", "-qm", "Render")
    clone = Site(site.home, "clone")
    clone.environment = site.environment
    git(clone, "clone", "-q", "--config", "core.autocrlf=true", site.folder, ".")
    assert b"\r\n" in (clone / "cluster.yaml").read_bytes()
    return clone


def test_a_clone_is_up_to_date_with_its_keys_charts_and_manifests(team):
    site = team.site
    (site / "chart").mkdir()
    (site / "chart/Chart.yaml").write_text("apiVersion: v2\nname: app\nversion: 1.0.0\n")
    (site / "mine.yaml").write_text(MANIFEST)
    site.edit("nodes:", f"{CHART}nodes:").render()
    clone = cloned(site)
    assert {"keys.age", "hosts/cp1/keys.age"} <= snapshot(clone.folder).keys()
    converted = {path for path in changed(snapshot(site.folder), snapshot(clone.folder)) if path[0] != "."}
    assert converted == {"cluster.yaml", "mine.yaml", "chart/Chart.yaml"}
    assert clone.render("--check") == "Everything is up to date.\n"
    assert "no file changed" in clone.render()
    assert git(clone, "status", "--porcelain") == ""


@pytest.fixture
def own_attributes(site):
    (site / ".gitattributes").write_text("*.png binary\n")
    site.write(json.dumps(OPENSTACK, indent=1)).render("--no-keys")
    assert (site / ".gitattributes").read_text() == "*.png binary\n"
    return site


def test_beside_the_users_own_attributes_the_converted_files_are_still_ours_and_current(own_attributes):
    clone = cloned(own_attributes)
    converted = changed(snapshot(own_attributes.folder), snapshot(clone.folder))
    assert {
        "cluster.lock.json",
        "flake.nix",
        "flake.lock",
        "hosts/cluster.nix",
        "tofu/.gitignore",
    } <= converted
    assert not [path for path in converted if path.startswith("modules/")]
    assert clone.render("--no-keys", "--check") == "Everything is up to date.\n"
    assert git(clone, "check-ignore", "tofu/terraform.tfstate")
    wiped = OPENSTACK["defaults"] | {"persistence": "/persist"}
    clone.write(json.dumps(OPENSTACK | {"defaults": wiped})).render("--no-keys")
    assert "impermanence" in json.loads((clone / "flake.lock").read_text())["nodes"]


def test_scripts_that_were_converted_are_stale_and_a_render_repairs_them(own_attributes):
    (own_attributes / "modules/.gitattributes").unlink()
    clone = cloned(own_attributes)
    assert "modules/keys/install.sh" in clone.run("render", "--no-keys", "--check", status=1).stdout
    clone.render("--no-keys")
    assert snapshot(clone / "modules").items() > snapshot(own_attributes / "modules").items()
