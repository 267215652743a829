"""Paths and flags stay text wherever NixOS takes them."""

import json
import subprocess

import pytest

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


@pytest.fixture(scope="module")
def host(tmp_path_factory):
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
    text = "\n".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in top.items())
    site = flakes.rendered(tmp_path_factory, described(text), {"my chart é/Chart.yaml": "name: mine"})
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


def test_our_scripts_still_pass_shellcheck(host, tmp_path):
    texts = flakes.texts(host["derivation"], r"kubegen-[\w-]+", "etcd-start", "load-images")
    for name, text in texts.items():
        if text.startswith("#!"):
            (tmp_path / name).write_text(text)
    assert any(NO_SPACE in file.read_text() for file in tmp_path.iterdir())
    excluded = "--exclude=" + ",".join(flakes.excluded_checks(host["derivation"], "kubegen-keys"))
    subprocess.run([program("shellcheck"), excluded, *tmp_path.iterdir()], check=True)
