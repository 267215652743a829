"""What a folder can look like while files are written to it."""

import os
import resource
import subprocess
import sys

import pytest

from kubegen.support import files
from tests.site import PYTHONPATH, ROOT


def visible(root):
    found = (str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())
    return {name for name in found if not name.startswith(files.STAGING)}


def test_files_arrive_in_order_and_a_new_folder_whole_with_its_last_file(tmp_path, monkeypatch):
    (tmp_path / "old").mkdir()
    names = ["new/a", "first", "old/b", "new/deep/c", "old/new/d", "last"]
    arrived, replace = [], os.replace

    def watched(source, target):
        before = visible(tmp_path)
        replace(source, target)
        arrived.append(visible(tmp_path) - before)

    monkeypatch.setattr(os, "replace", watched)
    files.write(tmp_path, {name: name.encode() for name in names})
    assert arrived == [{"first"}, {"old/b"}, {"new/a", "new/deep/c"}, {"old/new/d"}, {"last"}]
    assert [(tmp_path / name).read_text() for name in names] == names


def test_each_file_and_each_folder_that_names_one_is_flushed(tmp_path, monkeypatch):
    (tmp_path / "old").mkdir()
    flushed = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(os.fstat(descriptor).st_ino))
    files.write(tmp_path, {"new/deep/er/a": b"a", "old/new/b": b"b"})
    assert flushed == {path.stat().st_ino for path in (tmp_path, *tmp_path.rglob("*"))}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has syncfs")
def test_many_files_flush_their_own_file_system_and_no_other(tmp_path, monkeypatch):
    flushed, real = [], files._syncfs
    monkeypatch.setattr(os, "sync", lambda: pytest.fail("the whole machine was flushed"))
    monkeypatch.setattr(files, "_syncfs", lambda each: flushed.append(os.fstat(each).st_dev) or real(each))
    files.write(tmp_path, {str(number): b"" for number in range(files.FLUSH_SINGLY + 1)})
    assert flushed == [tmp_path.stat().st_dev]
    with pytest.raises(OSError, match="Bad file descriptor"):
        real(-1)


@pytest.mark.parametrize("words", [["init"], ["import", ROOT / "tests/unit/importing/samples/k0sctl.yaml"]])
def test_a_full_disk_leaves_no_inventory_in_the_way_of_the_next_try(site, words):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    command = [sys.executable, "-B", "-m", "kubegen", *words]
    options = {"cwd": site.folder, "env": os.environ | {"PYTHONPATH": PYTHONPATH}, "capture_output": True}
    assert b"File too large" in subprocess.run(command, preexec_fn=limit, **options).stderr
    assert list(site.folder.iterdir()) == []
    subprocess.run(command, **options)
    assert (site / "cluster.yaml").stat().st_size > 100
