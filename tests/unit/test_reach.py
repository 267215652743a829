"""Which files of a flake a host's own files can read. tests/nix/test_memory.py compares that with Nix."""

import pytest

from kubegen.nix import hosts
from kubegen.nix.reach import Reach
from kubegen.nix.source import Entry

FILES = {
    "README": "see ./.",
    "common/default.nix": "{ imports = [ ./users.nix ]; }",
    "common/key.pub": "",
    "common/users.nix": "builtins.readFile ../keys/me.pub",
    "hosts/w10/configuration.nix": "{ }",
    "keys/me.pub": "",
    "modules/lib.nix": "dirOf ./.",
    "plain": "import ./keys/me.pub",
}


def digest(text, changed=None, kind="regular"):
    files = {path: Entry("regular", own.encode()) for path, own in FILES.items()}
    files["hosts/w1/configuration.nix"] = Entry("regular", text.encode())
    if changed:
        files[changed] = Entry(kind, FILES.get(changed, "").encode() + b" ")
    return Reach(files, "modules/").digest(["hosts/w1/"])


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ('{ a = "https://example.org/a/b"; b = modulesPath + "/c.nix"; c = ./.; }', ""),
        ("import ../../common", "common/default.nix common/key.pub common/users.nix keys/me.pub"),
        ("import ../../common/users.nix", "common/users.nix keys/me.pub"),
        ("import ../../plain", "plain keys/me.pub"),
        ("../../keys/${name}.pub", "keys/me.pub keys/new.pub"),
        ('../../common/key + ".pub"', "common/key.pub"),
        ("builtins.pathExists ../../keys/new.pub", "keys/new.pub"),
        ("../${name}/configuration.nix", "hosts/w10/configuration.nix"),
        ("import ../../modules/lib.nix", "modules/lib.nix"),
    ],
)
def test_the_digest_follows_just_what_can_be_read(text, read):
    followed = {path for path in (*FILES, "keys/new.pub") if digest(text, path) != digest(text)}
    assert followed == set(read.split())


@pytest.mark.parametrize(
    "text",
    [
        "../..",
        "../../.",
        "../../../outside",
        "../../${name}",
        './. + "/../w10"',
        "./${name}/../../keys",
        'lib.path.append ./. ".."',
        "dirOf ./.",
        "__curPos.file",
        "options.users.users.files",
    ],
)
def test_any_doubt_gives_no_digest(text):
    assert digest(text) is None


@pytest.mark.parametrize("link", ["common", "common/key.pub"])
def test_so_does_a_link(link):
    assert digest("../../common/key.pub", link, "symlink") is None


def test_a_files_mode_counts():
    assert digest("../../plain", "plain", "executable") != digest("../../plain", "plain")


@pytest.mark.parametrize(
    ("cores", "free", "limit", "wanted"),
    [
        (2, 20000, "max", (2, 1800)),
        (64, 4000, "max", (3, 1000)),
        (64, 90000, str(2400 << 20), (2, 900)),
        (4, 500, "max", (1, 375)),
    ],
)
def test_evaluations_take_the_cores_that_have_memory(tmp_path, monkeypatch, cores, free, limit, wanted):
    (tmp_path / "limit").write_text(limit)
    monkeypatch.setattr(hosts, "_LIMITS", [tmp_path / "limit", tmp_path / "absent"])
    monkeypatch.setattr(hosts.os, "sched_getaffinity", lambda _: range(cores), raising=False)
    memory = hosts.psutil.virtual_memory()._replace(available=free << 20)
    monkeypatch.setattr(hosts.psutil, "virtual_memory", lambda: memory)
    assert hosts.capacity(100) == wanted
