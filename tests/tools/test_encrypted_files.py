"""Secrets in the repository, encrypted by the real sops and age."""

import json
import subprocess

import pytest

from tests.site import changed, snapshot
from tests.toolbox import program
from tests.unit.machines.bench import Bench
from tests.unit.machines.inventories import varied
from tests.unit.machines.test_install_choice import install
from tests.unit.machines.test_install_layout import LUKS, OWN

from .team import opened

WORD = "hu5h-hu5h"
VALUES = f"password: {WORD}\n"
SECRET = f"apiVersion: v1\nkind: Secret\nmetadata:\n  name: login\nstringData:\n  word: {WORD}\n"
CHART = "charts: { app: { chart: 'oci://example.org/app', version: 1.0.0, valuesFile: %s } }"
UPLOAD = "etcd: { snapshots: { upload: { to: 'far:away', configFile: %s } } }"


def encrypt(team, name, text, *command, to=("first", "second"), encoding="utf-8"):
    """`command` is sops or age, with any more of its words."""
    (plain := team.home / name).write_bytes(text.encode(encoding))
    keys = [team.keys[each] for each in to]
    if command[0] == "sops":
        words = ["--encrypt", f"--age={','.join(keys)}"]
    else:
        words = [f"--recipient={key}" for key in keys]
    content = subprocess.check_output([program(command[0]), *words, *command[1:], plain], cwd=team.home)
    (team.site / name).write_bytes(content)


def naming(team, line):
    return team.site.write(f"{team.inventory('first', 'second')}{line}\n")


def delivered(team, site, node):
    """What the node finds in its sealed keys, with its own SSH key."""
    files = opened(site / f"hosts/{node}/keys.age", team.home / node)
    return [content.decode() for path, content in files.items() if path.startswith("decrypted/")]


@pytest.mark.parametrize(
    ("line", "name", "text", "command", "nodes"),
    [
        (CHART, "values.yaml", VALUES, ["sops"], ["cp1"]),
        (CHART, "values.json", json.dumps({"password": WORD}), ["sops"], ["cp1"]),
        (CHART, "values.age", "\ufeff" + VALUES, ["age", "--armor"], ["cp1"]),
        ("manifests: { a: %s }", "a.yaml", SECRET, ["sops", "--encrypted-regex=^stringData$"], ["cp1"]),
        ("manifests: { a: { hostFile: %s } }", "a.yaml.age", SECRET, ["age"], ["cp1"]),
        (
            "registries: { ghcr.io: { credentialsFile: %s } }",
            "login",
            f"me:{WORD}\n",
            ["sops"],
            ["cp1", "w1"],
        ),
        ("tailscale: { authKeyFile: %s }", "key.age", WORD, ["age"], ["cp1", "w1"]),
        (UPLOAD, "rclone.ini", f"[far]\npass = {WORD}\n", ["sops"], ["cp1"]),
    ],
)
def test_a_second_clone_gives_it_to_just_the_nodes_that_need_it(team, line, name, text, command, nodes):
    encrypt(team, name, text, *command)
    naming(team, line % name)
    clone = team.clone("second")
    output = clone.render()
    for node in ("cp1", "w1"):
        found = [WORD in each and not each.startswith("\ufeff") for each in delivered(team, clone, node)]
        assert found == [True] * (node in nodes)
    assert WORD not in output
    assert [path for path, content in snapshot(clone.folder).items() if WORD.encode() in content] == []
    clone.render("--check")


def test_a_file_that_is_not_utf_8_is_refused_with_the_cause(team):
    encrypt(team, "values.age", VALUES, "age", encoding="utf-16")
    assert "values.age is not UTF-8 text" in naming(team, CHART % "values.age").refuses("render")


def test_a_change_replaces_the_file_and_touches_no_key_of_a_worker(team):
    encrypt(team, "values.yaml", VALUES, "sops")
    site = naming(team, CHART % "values.yaml")
    site.render()
    encrypt(team, "values.yaml", "password: another\n", "sops")
    site.refuses("render", "--check")
    before = snapshot(site.folder)
    site.render()
    assert delivered(team, site, "cp1") == ["password: another\n"]
    assert "hosts/w1/keys.age" not in changed(before, snapshot(site.folder))
    naming(team, "").render()
    assert not [path for path in opened(site / "keys.age", team.home / "first") if "decrypted" in path]


def test_a_file_that_git_has_given_windows_line_ends_is_the_same_file(team):
    encrypt(team, "values.yaml", VALUES, "sops")
    site = naming(team, CHART % "values.yaml")
    site.render()
    (site / "values.yaml").write_bytes((site / "values.yaml").read_bytes().replace(b"\n", b"\r\n"))
    assert "no file changed" in site.render()


@pytest.mark.parametrize(
    ("text", "command", "to", "said"),
    [
        (VALUES, [], [], "values.yaml is not encrypted"),
        (VALUES, ["sops"], ["w1"], "none of your keys opens it"),
        (VALUES, ["age"], ["w1"], "cannot decrypt"),
        (f"{VALUES}a: b", ["sops", "--encrypted-regex=^a$"], ["first"], "sops has not encrypted this secret"),
        (f"password: '{WORD}", ["age"], ["first"], "must hold a map of values"),
    ],
)
def test_a_bad_file_is_refused_by_name_with_nothing_written(team, text, command, to, said):
    (team.site / "values.yaml").write_text(text)
    if command:
        encrypt(team, "values.yaml", text, *command, to=to)
    output = naming(team, CHART % "values.yaml").refuses("render")
    assert said in output and "values.yaml" in output and WORD not in output


def test_a_file_that_was_edited_without_sops_is_refused(team):
    encrypt(team, "a.yaml", SECRET, "sops", "--encrypted-regex=^stringData$")
    (team.site / "a.yaml").write_text((team.site / "a.yaml").read_text().replace("login", "other"))
    assert "changed without sops" in naming(team, "manifests: { a: a.yaml }").refuses("render")


def test_without_an_identity_one_can_still_validate(team):
    encrypt(team, "values.yaml", VALUES, "sops")
    naming(team, CHART % "values.yaml").render()
    stranger = team.clone("w1")
    stranger.run("validate")
    assert "no file changed" in stranger.render("--no-keys")


def test_the_git_line_that_render_prints_has_the_keys_and_the_encrypted_files(team):
    site = team.operator("second")
    team.site = site
    encrypt(team, "values.yaml", VALUES, "sops")
    subprocess.run(["git", "init", "--quiet"], cwd=site.folder, check=True)
    output = naming(team, CHART % "values.yaml").render()
    [line] = [line for line in output.splitlines() if "git add" in line]
    subprocess.run(line[line.index("git add") :], shell=True, cwd=site.folder, check=True)
    left = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], cwd=site.folder)
    assert left == b"cluster.yaml\n"


def test_the_installer_gets_a_disks_key_decrypted_and_no_copy_stays(team, monkeypatch):
    encrypt(team, "disk.age", WORD, "age")
    for name in ("PATH", "KUBEGEN_IDENTITY"):
        monkeypatch.setenv(name, team.site.environment[name])
    bench = Bench.set_up(team.home / "bench", monkeypatch)
    bench.evaluates_to(**LUKS)
    (flake := team.home / "flake").mkdir()
    (flake / "own.nix").write_text("{ }")
    (team.site / "disk.age").rename(flake / "disk.age")
    result = install(flake, varied(OWN, {"defaults.machine.diskKeys": {"/tmp/disk.key": "disk.age"}}), "cp")
    assert result.exit_code == 0, result.output
    assert [run["keys"] for run in bench.installations] == [[WORD]]
    assert snapshot(bench.folder / "run") == {}
