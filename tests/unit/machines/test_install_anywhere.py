"""nixos-anywhere is given its arguments, the first boot's files, and the way to the machine."""

import shlex
import subprocess
from pathlib import Path

import pytest

from kubegen.project import Project
from tests.toolbox.nix import INPUTS
from tests.unit.machines.bench import Bench, disk
from tests.unit.machines.inventories import (
    FLOATING_IP,
    METAL,
    OPENSTACK,
    VOLUMES,
    Tree,
    kubegen,
    outputs,
    render,
    varied,
)

SOURCE = INPUTS / "nixos-anywhere/src/nixos-anywhere.sh"
PARSED = (
    "{diskEncryptionKeys[/tmp/k]}",
    "flake",
    "flakeAttr",
    "sshConnection",
    "extraFiles",
    "sshPrivateKeyFile",
    "buildOn",
    "diskoMode",
)


def install(bench: Bench, tree: Tree, *words: str) -> Path:
    flake = render(bench.folder.parent / "my #1 flake", tree, keys=True)
    result = kubegen("install", "-i", flake, "--yes", *(words or ["cp"]))
    assert result.exit_code == 0, result.output
    return flake


def parse(words: list[str]) -> dict[str, str]:
    """Run nixos-anywhere's own parser, and nothing else of it."""
    definitions, call, _ = SOURCE.read_text().rpartition('main "$@"')
    assert call
    values = " ".join(f'"${name}"' for name in PARSED)
    script = f'{definitions}\nparseArgs "$@"\nprintf "%s\\n" {values} "${{sshArgs[*]}}"'
    lines = subprocess.check_output(
        ["bash", "-s", "--", *words], input=script.replace("BASH_SOURCE[0]", "0"), text=True
    )
    return dict(zip((*PARSED, "sshArgs"), lines.splitlines(), strict=True))


@pytest.mark.skipif(not SOURCE.is_file(), reason=f"no copy of nixos-anywhere's source at {SOURCE.parents[1]}")
def test_the_arguments_agree_with_the_real_parser(bench: Bench) -> None:
    ssh = {"user": "admin", "port": 2222, "identityFile": "my key", "buildOnTarget": True}
    tree = varied(METAL, {"nodes.cp.ssh": ssh, "nodes.cp.flakeAttr": "first"})
    (bench.folder.parent / "my key.txt").write_text("open sesame")
    (bench.folder.parent / "my #1 flake").mkdir()
    (bench.folder.parent / "my #1 flake/disks.nix").write_text("{ }")
    tree = varied(tree, {"nodes.cp.machine": {"disko": "disks.nix", "diskKeys": {"/tmp/k": "../my key.txt"}}})
    bench.evaluates_to("cp", script="cat /tmp/k")
    flake = install(bench, tree, "cp", "--", "--print-build-logs")
    (run,) = bench.installations
    parsed = parse(run["words"])
    assert parsed.pop("sshArgs").endswith(" -p 2222")
    assert Path(parsed.pop("extraFiles")).is_relative_to(bench.folder / "run")
    assert Path(run["cwd"]) == flake
    assert Path(parsed.pop("{diskEncryptionKeys[/tmp/k]}")).read_text() == "open sesame"
    assert parsed == {
        "flake": ".",
        "flakeAttr": 'nixosConfigurations."first".config',
        "sshConnection": "admin@192.0.2.10",
        "sshPrivateKeyFile": str(flake / "my key"),
        "buildOn": "remote",
        "diskoMode": "disko",
    }
    with pytest.raises(subprocess.CalledProcessError):
        parse([*run["words"], "--no-such-flag"])


@pytest.mark.parametrize("distribution", ["kubernetes", "k3s"])
@pytest.mark.parametrize(("root", "key_dir"), [("", "var/lib/kubegen/keys"), ("/persist", "persist/keys")])
def test_the_first_boot_has_the_nodes_keys_and_its_old_host_key(
    bench: Bench, distribution: str, root: str, key_dir: str
) -> None:
    flake = install(
        bench, varied(METAL, {"distribution": distribution, "defaults.persistence": root or None}), "w1"
    )
    with Project.open(flake).keyring() as keyring:
        wanted = {
            f"{key_dir}/{path}": key for path, key in keyring.node_files(keyring.cluster.node("w1")).items()
        }
    host_key = "/etc/ssh/ssh_host_ed25519_key"
    wanted[f"{root}{host_key}"[1:]] = (bench.folder / f"root{host_key}").read_bytes()

    extra = bench.folder / "extra-files"
    found = {str(path.relative_to(extra)): path for path in extra.rglob("*")}
    assert {name: path.read_bytes() for name, path in found.items() if path.is_file()} == wanted
    for name, path in found.items():
        assert path.stat().st_mode & 0o777 == (
            0o600 if path.is_file() else 0o700 if key_dir in name else 0o755
        )
    assert not any((bench.folder / "run").iterdir())


def test_a_wiped_root_keeps_its_host_key_through_kexec(bench: Bench) -> None:
    bench.new_host_key("/persist/etc/ssh")
    install(bench, varied(METAL, {"defaults.persistence": "/persist"}))
    places = ("root/persist/etc/ssh", "root/etc/ssh", "extra-files/persist/etc/ssh")
    assert len({(bench.folder / place / "ssh_host_ed25519_key").read_text() for place in places}) == 1


def test_keys_go_only_to_the_machine_that_was_confirmed(bench: Bench, ssh: Path) -> None:
    install(bench, METAL)
    settings = bench.ssh_settings(ssh, "installer-ssh-arguments-1")
    assert settings["stricthostkeychecking"] == "true"
    assert (
        Path(settings["userknownhostsfile"]).read_text() == f"{settings['hostkeyalias']} {bench.host_key}\n"
    )


def test_a_passing_address_records_the_key_under_the_lasting_one(bench: Bench, ssh: Path) -> None:
    tree = varied(METAL, {"nodes.cp.ssh.port": 2222})
    words = ("cp", "--host", "2001:db8::99", "--user", "root", "--port", "22")
    install(bench, tree, *words, "--dry-run")
    first = bench.ssh_settings(ssh, "ssh-arguments")
    assert (first["hostkeyalias"], first["stricthostkeychecking"]) == ("[192.0.2.10]:2222", "accept-new")

    install(bench, tree, *words)
    assert ":" not in "".join(bench.installations[0]["words"][:4])
    for settings in (first, bench.ssh_settings(ssh, "installer-ssh-arguments-1")):
        assert (settings["user"], settings["hostname"], settings["port"]) == ("root", "2001:db8::99", "22")


def test_a_private_node_is_installed_through_the_public_one_and_before_it(bench: Bench, ssh: Path) -> None:
    bench.has_disks(
        disk("vda", 20), disk("vdb", 9, serial=VOLUMES["cp"]), disk("vdc", 9, serial=VOLUMES["w1"])
    )
    flake = render(bench.folder.parent / "my #1 flake", OPENSTACK, keys=True)
    kubegen("sync", flake, "--from", "-", stdin=outputs())
    install(bench, OPENSTACK, "cp", "w1")
    private, public = (bench.ssh_settings(ssh, f"installer-ssh-arguments-{number}") for number in (1, 2))
    assert (public["hostname"], public.get("proxycommand")) == (FLOATING_IP, None)
    assert private["hostname"] == "192.0.2.21"
    assert f"root@{FLOATING_IP}" in shlex.split(private["proxycommand"])
    assert "ProxyCommand" not in (bench.folder / "connections").read_text().splitlines()[0]


def test_a_failure_is_reported_and_leaves_no_key_behind(
    bench: Bench, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("INSTALLER_STATUS", "3")
    result = kubegen(
        "install", "-i", render(bench.folder.parent / "flake", METAL, keys=True), "--yes", "cp", "w1"
    )
    assert (result.exit_code, len(bench.installations)) == (1, 1)
    assert "nixos-anywhere ended with status 3 on cp" in result.output
    assert not any((bench.folder / "run").iterdir())


@pytest.mark.parametrize(
    "words",
    [["cp", "w1", "--host", "192.0.2.9"], ["cp", "--host", "-oPort=1"], ["cp", "--", "--flake", ".#w1"]],
)
def test_words_that_would_mix_machines_up_are_wrong_usage(bench: Bench, words: list[str]) -> None:
    flake = render(bench.folder.parent / "flake", METAL, keys=True)
    assert (kubegen("install", "-i", flake, "--yes", *words).exit_code, bench.installations) == (2, [])
