"""`show --images` agrees with what real Helm renders."""

import os
import shutil

import pytest

from kubegen.addons import PRESETS, Addons
from tests.lab.applications import mirror
from tests.site import described
from tests.toolbox import nix, program

KEYS = {name: key for key, name in Addons.field_names().items() if name in PRESETS and PRESETS[name].images}
POD = "{ apiVersion: v1, kind: Pod, spec: { containers: [{ image: {{ .Values.x }} }] } }"


@pytest.fixture
def listed(site):
    site.environment["PATH"] = f"{program('helm').parent}{os.pathsep}{os.environ['PATH']}"
    return lambda top, **more: site.write(described(top)).run("show", "--images", **more)


def test_a_charts_images_follow_its_values(site, listed):
    (site / "own/templates").mkdir(parents=True)
    (site / "own/Chart.yaml").write_text("{ apiVersion: v2, name: own, version: 1.0.0 }")
    (site / "own/templates/pod.yaml").write_text(f"# a pod\n{POD}")
    assert listed("charts: { own: { path: own, values: { x: a.org/b } } }").stdout == "a.org/b:latest\n"
    (site / "own/templates/pod.yaml").write_text("{{ fail 1 }}")
    assert (
        "cannot tell the images of the chart own" in listed("charts: { own: { path: own } }", status=1).stderr
    )


@pytest.mark.parametrize("name", KEYS)
def test_a_presets_table_is_what_its_chart_runs(site, listed, name):
    nix.tree("nixpkgs")  # without it, nothing is downloaded
    release = PRESETS[name].release
    shutil.copytree(mirror.chart_folder(release.name, release.version), site / "chart")
    values = "{ frrk8s: { enabled: false } }" if name == "metallb" else "{}"
    by_helm = listed(f"charts: {{ same: {{ path: chart, values: {values} }} }}").stdout
    assert listed(f"addons: {{ {KEYS[name]}: true }}").stdout == by_helm != ""
