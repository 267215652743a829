"""Output is safe to regenerate."""

import json
import re
import shutil
import subprocess

import pytest

from tests import committed
from tests.site import CP, W1, Site, changed, described, example, snapshot

W2_LINE = "  w2: { address: 192.0.2.22, system: aarch64-linux }\n"


@pytest.fixture
def ha(site):
    site.write(example("ha")).render()
    return site


def test_a_second_render_writes_nothing(ha):
    def identities():
        return {path: (path.stat().st_ino, path.stat().st_ctime_ns) for path in ha.home.rglob("*")}

    before = identities()
    assert "no file changed" in ha.render()
    assert identities() == before


def test_only_the_lock_depends_on_the_keys_and_nothing_holds_one(ha):
    other = Site(ha.home, "other").write(example("ha"))
    assert "holds another one named ha" in other.render()
    assert changed(snapshot(ha.folder), snapshot(other.folder)) == {"cluster.lock.json"}
    everything = b"".join(snapshot(ha.folder).values())
    # The node's program has the bare marker in a pattern, but no PEM data follows it there.
    assert not re.search(rb"-----BEGIN [A-Z ]+-----(?!\.\*)", everything)
    assert (ha.store / "authority/secrets.key").read_bytes().strip() not in everything


def test_a_new_worker_renumbers_nobody_and_changes_no_other_worker(ha):
    before, keys, lock = snapshot(ha.folder), snapshot(ha.store), ha.lock
    ha.edit("nodes:\n", "nodes:\n  a0: { address: 192.0.2.20 }\n").render()
    assert ha.lock["podRanges"] == lock["podRanges"] | {"a0": ["10.244.5.0/24"]}
    assert ha.lock["state"]["serial"] == lock["state"]["serial"] + 1
    hosts = {path.split("/")[1] for path in changed(before, snapshot(ha.folder)) if path.count("/") > 1}
    assert hosts == {"a0", "cp1", "cp2", "cp3"}
    assert before["hosts/cluster.nix"] == (ha / "hosts/cluster.nix").read_bytes()
    assert all(
        path.startswith(("hosts/a0/", "cluster.lock", "issued.json"))
        for path in changed(keys, snapshot(ha.store))
    )


def test_a_removed_node_keeps_its_configuration_and_its_range_is_used_last(site):
    site.write(described("network: { pods: 10.244.0.0/22 }", CP, W1, "w2: { address: 192.0.2.22 }")).render()
    site.edit(W1, "w3: { address: 192.0.2.23 }").render()
    assert [path.name for path in (site / "hosts/w1").iterdir()] == ["configuration.nix"]
    assert not (site.store / "hosts/w1").exists()
    assert site.lock["podRanges"]["w3"] == ["10.244.3.0/24"]
    site.edit("nodes:", "nodes:\n  w4: { address: 192.0.2.24 }").render()
    assert site.lock["podRanges"]["w4"] == ["10.244.1.0/24"]


def test_a_node_that_comes_back_gets_its_old_range(ha):
    ranges = ha.lock["podRanges"]
    ha.edit(W2_LINE, "").render()
    ha.write(example("ha")).render()
    assert ha.lock["podRanges"] == ranges


def test_the_serial_ignores_what_is_not_in_the_cluster(ha):
    ha.edit("nodes:", "defaults: { kubelet: { extraArgs: { v: 2 } } }\nnodes:").render()
    assert ha.lock["state"]["serial"] == 1


def test_a_local_charts_files_raise_the_serial(site):
    (site / "chart").mkdir()
    (site / "chart/Chart.yaml").write_text("name: a")
    site.write(described("charts: { a: { path: chart } }")).render()
    (site / "chart/values.yaml").write_text("a: b")
    site.render()
    assert site.lock["state"]["serial"] == 2


@pytest.mark.parametrize("path", ["hosts/cp1/default.nix", "modules/node/kubelet.nix"])
def test_an_edited_file_is_overwritten_only_by_force(ha, path):
    original = (ha / path).read_text()
    (ha / path).write_text(original + "# mine\n")
    assert f"{path}: error: this generated file was edited" in ha.refuses("render")
    ha.render("--force")
    assert (ha / path).read_text() == original


@pytest.mark.parametrize("path", ["flake.nix", "hosts/default.nix", "modules/default.nix", "modules"])
def test_a_foreign_file_is_not_overwritten(site, path):
    (site / path).parent.mkdir(exist_ok=True)
    (site / path).write_text("{ }\n")
    assert f"{path}: error" in site.write(described()).refuses("render")


def test_the_users_files_stay_even_under_force(ha):
    for path in (
        "flake.nix",
        "flake.lock",
        "hosts/w2/configuration.nix",
        "hosts/w2/notes.nix",
        "modules/mine.nix",
    ):
        (ha / path).write_text("{ }\n")
    shutil.copy(ha / "hosts/w2/default.nix", ha / "hosts/w2/copy.nix")
    before = snapshot(ha.folder)
    output = ha.edit(W2_LINE, "defaults: { persistence: /disk }\n").render("--force")
    assert "flake.nix: warning: your flake lacks the input impermanence" in output
    touched = changed(before, snapshot(ha.folder))
    assert {path for path in touched if "w2" in path or "flake" in path or "mine" in path} == {
        "hosts/w2/default.nix"
    }


def test_an_untouched_flake_and_its_lock_gain_an_input_together(ha):
    ha.edit("nodes:", "defaults: { persistence: /disk }\nnodes:").render()
    assert "impermanence" in (ha / "flake.nix").read_text()
    assert "impermanence" in json.loads((ha / "flake.lock").read_text())["nodes"]


def test_line_ends_converted_by_git_are_no_edit(ha):
    file = ha / "modules/keys/install.sh"
    original = file.read_bytes()
    file.write_bytes(original.replace(b"\n", b"\r\n"))
    ha.render()
    assert file.read_bytes() == original


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("nodes:", "network: { pods: 10.245.0.0/16 }\nnodes:", "from 10.244.0.0/16 to 10.245.0.0/16"),
        ("nodes:", "network: { services: 10.97.0.0/16 }\nnodes:", "from 10.96.0.0/16"),
        ("nodes:", "network: { nodeMask: { ipv4: 23 } }\nnodes:", "from 24 to 23"),
        ("nodes:", "network: { domain: other.local }\nnodes:", "other.local"),
        ("nodes:", "network: { cni: cilium }\nnodes:", "cni: none"),
        ("  cp3:", "  cp4:", "kubegen remove cp3"),
        ("cp3: {", "cp3: { etcd: false,", "would be dropped"),
        ("192.0.2.13", "192.0.2.14", "from 192.0.2.13 to 192.0.2.14"),
    ],
)
def test_what_a_running_cluster_cannot_survive_needs_fresh(ha, old, new, words):
    authority = snapshot(ha.store / "authority")
    assert words in ha.edit(old, new).refuses("render")
    ha.render("--fresh")
    assert "no file changed" in ha.render()
    assert snapshot(ha.store / "authority") == authority


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("nodes:", "etcd: { version: 3.5 }\nnodes:", "go back from 3.6"),
        ("1.36", "1.35", "go back from 1.36"),
        ("1.36", "1.38", "deploy 1.37 first"),
    ],
)
def test_a_version_that_goes_back_or_skips_one_only_warns(ha, old, new, words):
    output = ha.edit(old, new).render()
    assert words in output and "warning" in output


def test_one_minor_up_is_fine_and_an_absent_version_is_the_locks(ha):
    ha.edit("1.36", "1.37").render()
    ha.edit('kubernetesVersion: "1.37"', "").render()
    assert ha.lock["kubernetesVersion"] == "1.37"


def test_the_distribution_cannot_change_even_when_fresh(ha):
    assert "--new-cluster" in ha.edit("nodes:", "distribution: k3s\nnodes:").refuses("render", "--fresh")


def test_the_k3s_founder_never_changes(site):
    site.write(described("distribution: k3s")).render()
    site.edit("nodes:", "nodes:\n  a: { role: server, address: 192.0.2.5 }").render()
    assert site.lock["founder"] == "cp1"


def test_a_copied_folder_becomes_its_own_cluster_only_when_told(ha):
    copy = Site(ha.home, "copy")
    shutil.copytree(ha.folder, copy.folder, dirs_exist_ok=True)
    keys = snapshot(ha.store)
    assert "--new-cluster" in copy.edit("name: ha", "name: other").refuses("render", "--fresh")
    copy.render("--new-cluster")
    assert not set(copy.lock["fingerprints"].values()) & set(ha.lock["fingerprints"].values())
    assert snapshot(ha.store) == keys


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: None, "its lock is missing"),
        (lambda text: text[:200], "damaged"),
        (lambda text: "<<<<<<< HEAD\n" + text, "cluster.lock.json:1: error"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace('"format": 2', '"format": 3'), "Upgrade kubegen"),
        (
            lambda text: text.replace("10.244.4.0", "10.244.3.0"),
            "w1 and w2 both have the pod range 10.244.3.0/24",
        ),
        (lambda text: text.replace("10.244.4.0", "10.1.3.0"), "do not fit"),
    ],
)
def test_a_lock_that_cannot_be_trusted_is_refused_and_the_stores_copy_mends_it(ha, damage, words):
    file = ha / "cluster.lock.json"
    text = damage(file.read_text())
    copy = ha.store / file.name
    file.unlink() if text is None else file.write_text(text)
    assert words in ha.refuses("render", "--force", "--fresh")
    shutil.copy(copy, file)
    assert "no file changed" in ha.render()


def test_check_and_diff_write_nothing(ha):
    ha.render("--check")
    ha.edit("192.0.2.22", "192.0.2.23")
    output = ha.refuses("render", "--check")
    assert "Would write hosts/state.nix" in output
    assert "hosts/w2/kube/kubelet-server.pem: it gains 192.0.2.23 and loses 192.0.2.22" in output

    before = snapshot(ha.home)
    patch = ha.run("render", "--diff").stdout
    assert snapshot(ha.home) == before
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=ha.folder, check=True)
    ha.render("--check", "--no-keys")


def test_in_a_git_tree_it_names_what_nix_will_not_see(site):
    subprocess.run(["git", "init", "-q"], cwd=site.folder, check=True)
    output = site.write(described()).render()
    assert "  flake.nix\n" in output and "  modules/ (" in output
    assert len(output.splitlines()) < 30
    subprocess.run(
        next(line[5:] for line in output.splitlines() if line.startswith("Run: ")),
        shell=True,
        cwd=site.folder,
        check=True,
    )
    assert "git" not in site.render()
    assert (
        "\n  hosts/w1/configuration.nix\n  hosts/w1/default.nix\nRun:"
        in site.write(described("", CP, W1)).render()
    )
    assert "git add" in site.refuses("check")


def test_output_grows_linearly_and_a_host_file_fits_on_a_screen(site):
    def size(count):
        other = Site(site.home, str(count))
        other.write(described(f"pools: {{ p: {{ count: {count}, firstAddress: 172.16.0.1 }} }}")).render(
            "--no-keys"
        )
        assert len((other / "hosts/cp1/default.nix").read_text().splitlines()) < 24
        return sum(map(len, snapshot(other / "hosts").values()))

    assert size(200) < 10.5 * size(20)


def test_the_committed_examples_are_fresh():
    wanted = committed.wanted()
    present = {path: (committed.ROOT / path).read_bytes() for path in {*committed.present(), *wanted}}
    assert not changed(present, wanted), "run: python -m tests.committed"
