"""The files under tofu/ live and go as any other generated file does."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.toolbox import program
from tests.unit.machines.inventories import DNS, METAL, OPENSTACK, PROXMOX, Tree, kubegen, render, varied


def test_a_stale_file_goes_and_the_state_stays_ignored(tmp_path: Path) -> None:
    render(tmp_path, varied(OPENSTACK, DNS))
    theirs = {"backend.tf.json", "terraform.tfstate", "terraform.tfstate.backup"}
    for name in theirs:
        (tmp_path / "tofu" / name).write_text("{}")
    render(tmp_path, varied(METAL, {"nodes.w1.machine": None}))
    assert {file.name for file in (tmp_path / "tofu").iterdir()} == {".gitignore", *theirs}
    assert [file.parent.name for file in tmp_path.glob("hosts/*/machine.nix")] == ["cp"]

    git = [program("git"), "-C", tmp_path]
    subprocess.run([*git, "init", "-q"], check=True)
    seen = subprocess.check_output([*git, "ls-files", "--others", "--exclude-standard", "tofu"], text=True)
    assert seen.split() == ["tofu/.gitignore", "tofu/backend.tf.json"]


def test_an_edited_file_is_kept(tmp_path: Path) -> None:
    file = render(tmp_path, OPENSTACK) / "tofu/openstack.tf.json"
    file.write_text(edited := file.read_text().replace('"small"', '"large"'))
    result = kubegen("render", tmp_path, "--no-keys")
    assert result.exit_code == 1
    assert "openstack.tf.json: error: this generated file was edited" in result.output
    assert file.read_text() == edited


def test_converted_line_ends_are_no_edit(tmp_path: Path) -> None:
    file = render(tmp_path, OPENSTACK) / "tofu/openstack.tf.json"
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert kubegen("render", tmp_path, "--no-keys").exit_code == 0


@pytest.mark.parametrize("tree", [OPENSTACK, PROXMOX], ids=["openstack", "proxmox"])
def test_the_files_depend_on_no_key_and_no_order(tmp_path: Path, tree: Tree) -> None:
    def files(folder: Path) -> dict[str, bytes]:
        return {file.name: file.read_bytes() for file in folder.glob("tofu/*.json")}

    tree = varied(tree, DNS | {"distribution": "k3s"})
    backwards = varied(tree, {"nodes": dict(reversed(tree["nodes"].items()))})
    with_keys = files(render(tmp_path / "a", tree, keys=True))
    assert len(with_keys) == 2
    assert with_keys == files(render(tmp_path / "b", backwards))


def test_disko_is_an_input_only_while_there_is_a_machine(tmp_path: Path) -> None:
    def inputs(tree: Tree) -> set[str]:
        return set(json.loads((render(tmp_path, tree) / "flake.lock").read_text())["nodes"]["root"]["inputs"])

    assert inputs(METAL) == {"nixpkgs", "disko"}
    assert inputs(varied(METAL, {"defaults": ...})) == {"nixpkgs"}
