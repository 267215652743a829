"""Keys are never lost, and never reach the flake."""

import errno
import itertools
import os
import shutil
import subprocess
import sys

import pytest

from tests.site import PYTHONPATH, Site, changed, described, example, snapshot


@pytest.fixture
def rendered(site):
    site.write(described()).render()
    return site


def test_the_store_is_private_and_the_first_render_asks_for_a_backup(site):
    output = site.write(described()).render()
    assert str(site.store) in output
    assert "backup" in output
    for path in (site.store.parent, site.store, *site.store.rglob("*")):
        assert path.stat().st_mode & 0o777 == (0o700 if path.is_dir() else 0o600), path
    assert "backup" not in site.render()


def test_a_store_that_was_restored_carelessly_becomes_private_again(rendered):
    subprocess.run(["chmod", "-R", "a+rX", rendered.store], check=True)
    rendered.render()
    assert not [path for path in rendered.store.rglob("*") if path.stat().st_mode & 0o077]


def test_keys_are_refused_inside_the_flake_or_its_work_tree(tmp_path):
    site = Site(tmp_path, "repository/cluster").write(described())
    (tmp_path / "link").symlink_to(site.folder)
    assert "inside the flake" in site.refuses("render", "--keys", "keys")
    assert "inside the flake" in site.refuses("render", "--keys", tmp_path / "link/keys")
    subprocess.run(["git", "init", "-q", tmp_path / "repository"], check=True)
    assert "inside the git work tree" in site.write(described("keys: { store: ../keys }")).refuses("render")

    site.write(described()).render()
    for command in (
        ("keys", "export", "cp1", "--to"),
        ("keys", "export", "cp1", "--tar"),
        ("kubeconfig", "-o"),
    ):
        assert "inside the git work tree" in site.refuses(*command, "../secret")


AUTHORITY = ["kubernetes-ca-key.pem", "etcd-ca.pem", "service-account-key.pem", "secrets.key"]


@pytest.mark.parametrize("name", AUTHORITY)
@pytest.mark.parametrize("damage", ["deleted", "truncated", "another's"])
def test_a_damaged_authority_is_refused(rendered, name, damage):
    file = rendered.store / "authority" / name
    if damage == "deleted":
        file.unlink()
    elif damage == "truncated":
        file.write_bytes(file.read_bytes()[:30])
    else:
        other = Site(rendered.home, "other").write(described())
        other.render()
        shutil.copy(other.store / "authority" / name, file)
    for command in (["render", "--force", "--fresh"], ["keys", "renew"]):
        output = rendered.refuses(*command)
        assert name.split(".")[0].removesuffix("-key") in output
        assert "backup" in output


def test_a_missing_or_foreign_store_is_refused_and_no_keys_works_without(rendered):
    other = Site(rendered.home, "other").write(described())
    other.render()
    lock = rendered.lock
    moved = rendered.store.rename(rendered.home / "moved")
    assert "there is no key store" in rendered.refuses("render")
    assert "belongs to another cluster" in rendered.refuses("render", "--keys", other.store)
    assert "belongs to another cluster" in other.refuses("render", "--new-cluster", "--keys", other.store)

    rendered.edit("nodes:", "nodes:\n  w1: { address: 192.0.2.21 }").render("--no-keys")
    assert (rendered.lock["id"], rendered.lock["fingerprints"]) == (lock["id"], lock["fingerprints"])
    assert "Issued the keys of w1" in rendered.render("--keys", moved)


def test_a_newer_store_is_refused(rendered):
    file = rendered.store / "store.json"
    file.write_text(file.read_text().replace('"format": 2', '"format": 3'))
    assert "Upgrade kubegen" in rendered.refuses("render")


def test_a_folder_of_other_things_is_not_made_a_store(site):
    (site.home / "documents").mkdir()
    (site.home / "documents/letter").touch()
    assert "not empty" in site.write(described()).refuses("render", "--keys", site.home / "documents")


def test_keys_can_follow_a_first_render_without_them(site):
    site.write(described()).render("--no-keys")
    assert not (site.home / "data").exists()
    before = snapshot(site.folder)
    assert "no keys yet" in site.refuses("kubeconfig")
    assert "backup" in site.render()
    assert changed(before, snapshot(site.folder)) == {"cluster.lock.json"}


def test_a_named_store_brings_its_cluster_to_a_new_folder(rendered):
    other = Site(rendered.home, "other").write(described())
    other.render("--keys", rendered.store)
    assert other.lock == rendered.lock


def test_lost_leaves_are_made_again(rendered):
    (rendered.store / "hosts/cp1/kube/scheduler.pem").unlink()
    (rendered.store / "hosts/cp1/kube/ca.pem").write_text("x")
    (rendered.store / "hosts/cp1/etcd/peer.pem").write_text("x")
    shutil.copy(*(rendered.store / f"hosts/cp1/kube/{name}-key.pem" for name in ("scheduler", "apiserver")))
    output = rendered.render()
    assert "scheduler.pem: it is missing" in output
    assert "peer.pem: the certificate or its key cannot be read" in output
    assert "apiserver.pem: the key does not match" in output
    assert rendered.certificate("hosts/cp1/kube/ca") == rendered.certificate("authority/kubernetes-ca")
    rendered.render("--check")


def interrupted(site, step, failure):
    """Render in a child that meets `failure` at its `step`-th change to the disk. False if it got through."""
    if not (child := os.fork()):
        counter, status = itertools.count(), 99

        def failing(real):
            def call(*args, **options):
                if next(counter) == step:
                    failure()
                return real(*args, **options)

            return call

        try:
            for name in ("replace", "rename", "mkdir", "write"):
                setattr(os, name, failing(getattr(os, name)))
            site.run("render")
            status = 0 if next(counter) <= step else 1
        except AssertionError as error:
            status = 1 if "No space left" in str(error) else 99
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status != 99
    return status != 0


def killed():
    os.kill(os.getpid(), 9)


def disk_full():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.exhaustive
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(("failure", "stride"), [(killed, 1), (disk_full, 5)])
def test_an_interrupted_first_render_is_finished_with_the_same_cas(tmp_path, monkeypatch, failure, stride):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # a killed process loses nothing that it has written
    reference = Site(tmp_path / "reference").write(described())
    reference.render()
    for step in itertools.count(0, stride):
        site = Site(tmp_path / "interrupted").write(described())
        if not interrupted(site, step, failure):
            break
        made = [snapshot(folder) for folder in site.home.glob("data/kubegen/*/authority")]
        site.render()
        assert made in ([], [snapshot(site.store / "authority")]), step
        assert list(site.store.parent.iterdir()) == [site.store]
        assert snapshot(site.store).keys() == snapshot(reference.store).keys(), step
        assert changed(snapshot(site.folder), snapshot(reference.folder)) == {"cluster.lock.json"}, step
        shutil.rmtree(site.home)
    assert step > 100


def test_renders_side_by_side_agree_on_one_set_of_keys(site):
    site.write(example("ha"))
    command = [sys.executable, "-m", "kubegen", "render", "--out", "new"]
    environment = os.environ | site.environment | {"PYTHONPATH": PYTHONPATH}
    renders = [subprocess.Popen(command, cwd=site.folder, env=environment) for _ in range(4)]
    assert [render.wait() for render in renders] == [0] * 4
    assert len(list(site.home.glob("data/kubegen/*"))) == 1
    site.render("--check", "--out", "new")
