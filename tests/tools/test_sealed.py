"""With `keys.recipients`, real age keeps the store and each node's keys in the repository."""

import json
import shutil
import subprocess

import pytest
import yaml

from kubegen.pki.store import age
from tests.site import changed, snapshot
from tests.toolbox import program
from tests.tools.team import opened


def test_no_plain_key_is_written_anywhere_and_a_second_render_changes_no_byte(team):
    before = snapshot(team.site.home)
    assert {"cluster/keys.age", "cluster/hosts/cp1/keys.age", "cluster/hosts/w1/keys.age"} <= before.keys()
    assert not [path for path, content in before.items() if b"-----BEGIN" in content]
    team.site.render()
    team.site.render("--check")
    team.site.run("kubeconfig")
    assert snapshot(team.site.home) == before


def trusted_by_kubectl(site):
    return yaml.safe_load(site.run("kubeconfig").stdout)["clusters"]


def test_each_node_opens_its_own_files_and_nothing_else(team):
    site, store = team.site, opened(team.site / "keys.age", team.home / "second")
    for node, other in (("cp1", "w1"), ("w1", "cp1")):
        files = opened(site / f"hosts/{node}/keys.age", team.home / node)
        del files[".sums"]
        assert files == {
            path.split("/", 2)[2]: data for path, data in store.items() if path.startswith(f"hosts/{node}/")
        }
        assert opened(site / f"hosts/{other}/keys.age", team.home / node) is None
        assert opened(site / "keys.age", team.home / node) is None


def test_a_teammate_needs_only_a_clone_and_an_identity(team):
    (team.home / "known_hosts").unlink()
    clone = team.clone("second")
    assert "no file changed" in clone.render()
    assert snapshot(clone.folder) == snapshot(team.site.folder)
    assert trusted_by_kubectl(clone) == trusted_by_kubectl(team.site)

    stranger = team.clone("w1")
    assert "cannot decrypt" in stranger.refuses("render")
    assert "no file changed" in stranger.render("--no-keys")


@pytest.mark.threat("write access to the repository")
def test_whoever_adds_a_recipient_gets_the_keys_at_the_next_render(team):
    site = team.site.write(team.inventory("first", "second", "w1"))
    assert opened(site / "keys.age", team.home / "w1") is None
    site.render()
    assert "authority/kubernetes-ca-key.pem" in opened(site / "keys.age", team.home / "w1")


def test_only_the_ciphertexts_of_changed_keys_change(team):
    site, before = team.site, snapshot(team.site.folder)
    assert "hosts/cp1/kube/apiserver.pem" in site.edit(
        "nodes:", "apiServer: { extraSANs: a.example }\nnodes:"
    ).refuses("render", "--check")
    site.render()
    assert {path for path in changed(before, snapshot(site.folder)) if ".age" in path} == {
        "keys.age",
        "hosts/cp1/keys.age",
    }

    old = opened(site / "hosts/w1/keys.age", team.home / "w1")
    site.run("keys", "renew")
    new = opened(site / "hosts/w1/keys.age", team.home / "w1")
    assert changed(old, new) >= {"epoch", "kube/kubelet-client.pem"}

    (site / "hosts/w1/keys.age").write_text("damaged")
    site.refuses("render", "--check")
    site.render()
    assert opened(site / "hosts/w1/keys.age", team.home / "w1") == new
    site.edit("  w1:", "  # w1:").render()
    assert not (site / "hosts/w1/keys.age").exists()


def test_a_node_without_a_known_host_key_is_named(team):
    output = team.site.edit("nodes:", "nodes:\n  w2: { address: 192.0.2.22 }").render()
    assert "w2 has no known ed25519 or RSA host key" in output
    assert not (team.site / "hosts/w2/keys.age").exists()


def test_removing_a_recipient_warns_of_history_and_nobody_removes_themselves(team):
    assert "cannot decrypt" in team.site.write(team.inventory("second")).refuses("render")
    output = team.site.write(team.inventory("first")).render()
    assert f"{team.keys['second']} is no longer a recipient" in output
    assert "git's history" in output and "kubegen keys rotate" in output
    assert opened(team.site / "keys.age", team.home / "second") is None


def test_moving_between_the_kinds_of_store_keeps_every_key(team):
    site = team.site
    fingerprints, kubeconfig = site.lock["fingerprints"], trusted_by_kubectl(site)
    for recipients in ((), ("first",), ()):
        assert "Reissued" not in site.write(team.inventory(*recipients)).render()
        assert len(list(site.folder.rglob("*.age"))) == 3 * len(recipients)
        assert (site.lock["fingerprints"], trusted_by_kubectl(site)) == (fingerprints, kubeconfig)
        site.render("--check")


def test_a_missing_or_damaged_file_is_refused(team):
    file = team.site / "keys.age"
    file.write_bytes(file.read_bytes()[:-1])
    assert "cannot decrypt" in team.site.refuses("render")
    file.unlink()
    assert "there is no key store" in team.site.refuses("render")


def agenix(team, *recipients):
    words = [program("age"), *(f"--recipient={team.keys[name]}" for name in recipients)]
    return subprocess.run(words, input=b"mine", capture_output=True, check=True).stdout


@pytest.mark.parametrize("recipients", [("second",), ("w1", "first")])
def test_a_users_ciphertext_is_neither_replaced_nor_deleted(team, recipients):
    site, file = team.site, team.site / "hosts/w1/keys.age"
    file.write_bytes(theirs := agenix(team, *recipients))
    for command in (["render"], ["render", "--check"], ["keys", "renew"]):
        assert "kubegen did not write this file" in site.refuses(*command)
    site.write(team.inventory()).render()
    assert file.read_bytes() == theirs
    assert "kubegen did not write this file" in site.write(team.inventory("first")).refuses("render")
    site.render("--force")
    assert "epoch" in opened(file, team.home / "w1")


def test_our_ciphertext_from_another_commit_is_replaced(team):
    file = team.site / "hosts/w1/keys.age"
    old = file.read_bytes()
    team.site.run("keys", "renew")
    new = opened(file, team.home / "w1")
    file.write_bytes(old)
    team.site.render()
    assert opened(file, team.home / "w1") == new


@pytest.mark.parametrize(
    "change", ["first render", "new name", "node leaves", "fewer recipients", "none", "some"]
)
def test_a_dry_run_names_the_very_files_that_change(team, change):
    site = team.operator("second") if change == "first render" else team.site
    text = team.inventory("first", "second")
    if change == "some":
        site.write(team.inventory()).render()
    site.write(
        {
            "new name": text.replace("nodes:", "apiServer: { extraSANs: a.example }\nnodes:"),
            "node leaves": text.replace("  w1:", "  # w1:"),
            "fewer recipients": team.inventory("first"),
            "none": team.inventory(),
        }.get(change, text)
    )
    before, folders = snapshot(site.folder), set(site.home.rglob("*"))
    said = json.loads(site.run("render", "--diff", "--json").stdout)
    assert set(site.home.rglob("*")) == folders
    done = json.loads(site.run("render", "--json").stdout)
    assert {*said["written"], *said["deleted"]} == changed(before, snapshot(site.folder))
    assert (said["written"], said["deleted"]) == (done["written"], done["deleted"])


def test_a_linked_store_stays_a_link(team):
    link, target = team.site / "keys.age", team.home / "elsewhere.age"
    link.rename(target)
    link.symlink_to(target)
    before = target.read_bytes()
    team.site.run("keys", "renew")
    assert link.is_symlink() and target.read_bytes() != before


def test_dropping_the_recipients_says_where_the_keys_go(team):
    output = team.site.write(team.inventory()).render()
    assert f"keys.age is deleted, and the keys move to {team.site.store}" in output
    assert "backup" in output


def test_a_ciphertext_is_no_delivery(team):
    assert " ok" not in "".join(
        line for line in team.site.run("keys", "status").stdout.splitlines() if "w1" in line
    )
    team.site.run("keys", "renew")
    assert "to deliver" in team.site.run("keys", "status", status=1).output


def test_a_copied_folder_becomes_a_cluster_of_its_own(team):
    copy, original = team.clone("second"), (team.site / "keys.age").read_bytes()
    assert "--new-cluster" in copy.edit("name: demo", "name: other").refuses("render")
    assert "holds the keys of another cluster, demo" in copy.render("--new-cluster")
    assert (copy / "keys.age").read_bytes() == original
    assert opened(copy / "hosts/w1/keys.age", team.home / "w1")["epoch"].startswith(copy.lock["id"].encode())
    (copy / "keys.age").unlink()
    copy.render("--check")


@pytest.mark.parametrize("recipients", [(), ("first",)])
def test_a_second_inventory_shares_the_folder(team, recipients):
    site, second = team.site, ("second.yaml", "--out", "second")
    (site / "second.yaml").write_text(team.inventory(*recipients).replace("name: demo", "name: second"))
    before = snapshot(site.folder)
    site.render(*second)
    site.render(*second, "--check")
    site.run("keys", "renew", *second)
    assert "admin@second" in site.run("kubeconfig", *second).stdout
    assert before.items() <= snapshot(site.folder).items()
    site.render("--check")


def test_a_lost_lock_does_not_make_a_second_cluster_of_the_name(team):
    for folder in ("hosts", "modules"):
        shutil.rmtree(team.site / folder)
    for file in ("flake.nix", "cluster.lock.json"):
        (team.site / file).unlink()
    assert "key store of a cluster named demo" in team.site.refuses("render")


def test_the_store_is_encrypted_once_however_many_nodes_leave(team, monkeypatch):
    site, encrypt, calls = team.site, age.encrypt, []
    site.edit("nodes:", "pools: { p: { count: 5, firstAddress: 192.0.2.100 } }\nnodes:").render()
    monkeypatch.setattr(age, "encrypt", lambda *given: calls.append(given[1]) or encrypt(*given))
    site.edit("count: 5", "count: 1").render()
    assert len(calls) == 1
