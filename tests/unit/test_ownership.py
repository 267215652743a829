"""kubegen replaces or deletes only what it wrote, and a dry run says all that the real run does."""

import json
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubegen.pki.store import archive
from tests.site import CP, PYTHONPATH, W1, Site, changed, described, snapshot

OUTPUTS = pytest.mark.parametrize("command", [("kubeconfig", "-o"), ("keys", "export", "cp1", "--tar")])


@pytest.fixture
def demo(site):
    site.write(described("", CP, W1)).render()
    return site


@pytest.fixture
def namesake(demo):
    other = Site(demo.home, "other").write(described("", CP, W1))
    other.render()
    return other


def process(site, *words, **options):
    environment = os.environ | site.environment | {"PYTHONPATH": PYTHONPATH}
    command = [sys.executable, "-m", "kubegen", *map(str, words)]
    subprocess.run(command, cwd=site.folder, env=environment, timeout=20, check=True, **options)


def test_a_users_keys_age_outlives_its_node(demo):
    file = demo / "hosts/w1/keys.age"
    file.write_text("age-encryption.org/v1\nmine")
    assert "up to date" in demo.render("--check")
    demo.render()
    demo.edit("  w1:", "  # w1:").render()
    assert file.read_text().endswith("mine")


def test_a_users_keys_age_beside_the_inventory_is_not_taken_for_the_store(site):
    (site / "keys.age").write_text("mine")
    assert "is not this cluster's key store" in site.write(described()).render()
    site.run("kubeconfig")
    assert (site / "keys.age").read_text() == "mine"


@OUTPUTS
def test_an_output_replaces_only_an_empty_file_or_its_own_clusters(demo, namesake, command):
    file = demo.home / "out"
    file.touch()
    for _ in range(2):
        demo.run(*command, file)
        demo.run("keys", "renew")
    assert "not what kubegen wrote" in namesake.refuses(*command, file)
    file.write_text("notes")
    assert "--force" in demo.refuses(*command, file)
    demo.run(*command, file, "--force")
    assert file.read_bytes() != b"notes"


def test_a_kubeconfig_that_has_gained_something_is_not_replaced(demo):
    file = demo.home / "out"
    demo.run("kubeconfig", "-o", file)
    file.write_text(file.read_text().replace("    user: admin", "    namespace: mine\n    user: admin"))
    assert "--merge" in demo.refuses("kubeconfig", "-o", file)


@OUTPUTS
@pytest.mark.parametrize("path", ["authority/kubernetes-ca-key.pem", "hosts/cp1/new", "store.json"])
def test_no_output_takes_the_place_of_a_key(demo, command, path):
    (demo.home / "link").symlink_to(demo.store / path)
    before = snapshot(demo.home)
    for file in (demo.store / path, demo.home / "link"):
        with pytest.raises(subprocess.CalledProcessError):
            process(demo, *command, file, *(["--force"] if command[0] == "kubeconfig" else []))
    assert snapshot(demo.home) == before


def test_an_archive_may_go_beside_the_keys(demo):
    process(demo, "keys", "export", "cp1", "--tar", demo.store / "cp1.tar")
    assert "kube/ca.pem" in archive.unpack((demo.store / "cp1.tar").read_bytes())


@OUTPUTS
def test_a_fifo_is_written_to(demo, command):
    os.mkfifo(fifo := demo.home / "fifo")
    reader = os.open(fifo, os.O_RDWR | os.O_NONBLOCK)
    with ThreadPoolExecutor() as pool:
        writing, content = pool.submit(process, demo, *command, fifo), b""
        while True:
            finished = writing.done()
            try:
                content += os.read(reader, 1 << 20)
            except BlockingIOError:
                if finished:
                    break
    os.close(reader)
    writing.result()
    assert stat.S_ISFIFO(fifo.stat().st_mode)
    assert b"client-key-data" in content or "kube/ca.pem" in archive.unpack(content)


def test_a_device_is_written_to(demo):
    main, terminal = os.openpty()
    process(demo, "kubeconfig", "-o", os.ttyname(terminal))
    assert b"apiVersion" in os.read(main, 100)


def test_dev_stdout_follows_the_shells_redirection(demo):
    (file := demo.home / "log").write_text("before\n")
    with file.open("a") as log:
        process(demo, "kubeconfig", "-o", "/dev/stdout", stdout=log)
    assert file.read_text().startswith("before\napiVersion: v1\n")


def test_an_export_does_not_replace_another_clusters_folder(demo, namesake):
    for _ in range(2):
        demo.run("keys", "export", "w1", "--to", demo.home / "w1")
    assert "not what kubegen wrote" in namesake.refuses("keys", "export", "w1", "--to", demo.home / "w1")


def test_a_linked_file_stays_a_link(demo):
    (demo / "cluster.lock.json").rename(target := demo.home / "lock")
    (demo / "cluster.lock.json").symlink_to(target)
    demo.edit("nodes:", "nodes:\n  w2: { address: 192.0.2.22 }").render()
    assert (demo / "cluster.lock.json").is_symlink()
    assert "w2" in json.loads(target.read_text())["podRanges"]


def test_force_replaces_a_foreign_link_and_not_its_file(demo):
    (target := demo.home / "mine.nix").write_text("{ }")
    (demo / "hosts/cluster.nix").unlink()
    (demo / "hosts/cluster.nix").symlink_to(target)
    demo.render("--force")
    assert target.read_text() == "{ }"
    demo.render("--check")


def test_a_stray_file_in_the_store_is_named_and_kept(demo):
    (demo.store / "hosts/w1/notes").write_text("mine")
    assert "Would move hosts/w1/notes" in demo.refuses("render", "--check")
    assert "hosts/w1/notes" in demo.render()
    assert (demo.store / "retired/w1/notes").read_text() == "mine"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("  w1:", "  # w1:"),
        ("  w1:", "  w2:"),
        ("nodes:", "keys: { kubelets: bootstrap }\nnodes:"),
        ("nodes:", "kubeProxy: { enable: false }\nnodes:"),
    ],
)
def test_a_dry_run_names_every_file_that_the_real_run_changes(demo, old, new):
    demo.edit(old, new)
    output, keys = snapshot(demo.folder), snapshot(demo.store)
    said = demo.refuses("render", "--check")
    demo.render()
    for path in changed(output, snapshot(demo.folder)):
        assert f" {path}\n" in said
    for path in changed(keys, snapshot(demo.store)):
        follows = path.endswith(("-key.pem", "/epoch", "issued.json", "cluster.lock.json"))
        if not (follows or path.startswith(("retired/", "delivered/"))):
            assert path in said or f"move {'/'.join(path.split('/')[:2])}/ " in said
