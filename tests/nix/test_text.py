"""Paths and flags stay text wherever NixOS takes them."""

import json
import re
import subprocess

import pytest

from tests.lab import evaluate, lab
from tests.lab.store import store
from tests.site import described
from tests.toolbox import program

from . import flakes

ODD = "a b$KEY`touch ran`;&*é"
NO_SPACE = ODD.replace(" ", "")
TARGETS = ["/mnt/é", "/mnt/a-b €", "/mnt/.𝄞/中ÿ\u07ff\U0010fffd"]
FACTS = """with hosts.cp1.config; system hosts.cp1 // {
  login = systemd.services.tailscaled-autoconnect.script;
  strict = systemd.services.tailscaled-autoconnect.enableStrictShellChecks;
  mounts = map (mount: { inherit (mount) name where; }) systemd.mounts;
  units = builtins.attrNames systemd.units;
}"""


def odd_inventory():
    mounts = [{"source": f"/srv/{ODD}", "target": target} for target in TARGETS]
    top = {
        "tailscale": {"authKeyFile": f"/run/{ODD}", "extraUpFlags": [f"--hostname={ODD}"]},
        "charts": {"mine": {"path": "my chart é", "valuesFile": f"/run/{ODD}"}},
        "registries": {"docker.io": {"credentialsFile": f"/run/{ODD}"}},
        "defaults": {
            "persistence": f"/{NO_SPACE}",
            "kubelet": {"extraMounts": mounts},
        },
    }
    return described(
        "\n".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in top.items())
    )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return flakes.rendered(tmp_path_factory, odd_inventory(), {"my chart é/Chart.yaml": "name: mine"})


@pytest.fixture(scope="module")
def host(site):
    return flakes.evaluate(site.folder, FACTS)


def test_tailscale_gets_the_very_file_and_flag(host, tmp_path):
    stand_ins = """
      jq() { echo NeedsLogin; }
      cat() { printf '<%s>' "$@"; }
      tailscale() { if [[ $1 == up ]]; then printf '%s\\n' "$@"; exit; fi; }
    """
    result = subprocess.run(
        ["bash", "-c", stand_ins + host["login"]], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stdout.splitlines()[-3:] == [f"</run/{ODD}>", "--accept-dns=false", f"--hostname={ODD}"]
    assert not host["strict"], "ShellCheck would fail the build"


@pytest.mark.parametrize("target", TARGETS)
def test_a_mount_has_the_name_that_systemd_wants(host, target):
    wanted = subprocess.check_output(
        [program("systemd-escape"), "--path", "--suffix=mount", target], text=True
    )
    assert {"name": wanted.strip(), "where": target} in host["mounts"]
    assert wanted.strip() in host["units"]


def test_the_host_builds_and_its_scripts_pass_shellcheck(site):
    lab.require()
    [system] = evaluate.hosts(site.folder, ["cp1"]).values()
    command = store.resolve(f"{system.path}/sw/bin/kubegen-keys").read_text()
    settings = store.resolve(re.search(r"\S+-settings.json", command)[0])
    assert json.loads(settings.read_text())["key_dir"] == f"/{NO_SPACE}/keys"
