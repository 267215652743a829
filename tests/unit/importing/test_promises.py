"""What holds for every format: nothing is dropped in silence, no secret is copied, and text stays text."""

import copy
import re
import shutil
import tempfile
from functools import cache
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kubegen import secrecy
from kubegen.errors import KubegenError
from kubegen.migrate.inventory import convert
from kubegen.migrate.inventory.formats import ansible
from kubegen.migrate.inventory.formats.ansible import list_inventory
from tests.unit.importing.origins import SAMPLES, SETS

# Each YAML sample, with the files to import so that it is read.
READ_WITH = {file: files for files in SETS.values() for file in files if file.endswith(".yaml")} | {
    "talos/patches/registries.yaml": SETS["talhelper"],
    "kubespray/group_vars/all/all.yml": SETS["kubespray-ini"],
    "kubespray/group_vars/k8s_cluster/cluster.yml": SETS["kubespray-ini"],
}
SLOW = settings(max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))


@cache
def ansibles_answer(contents, options):
    return list_inventory(dict(contents), SAMPLES / "hosts.yaml", *options)


@pytest.fixture
def ansible_once(monkeypatch):
    """Ask Ansible once for each inventory. Changing a variable's value changes nothing that it reads."""

    def ask(contents, source, *options):
        return copy.deepcopy(ansibles_answer(tuple(contents.items()), options))

    monkeypatch.setattr(ansible, "list_inventory", ask)


def maps_in(data):
    if isinstance(data, dict):
        yield data
    if isinstance(data, dict | list):
        for inner in data.values() if isinstance(data, dict) else data:
            yield from maps_in(inner)


def with_one_more_key(folder, file, key, value):
    """An import for each map of the file, with the key added to that map; and the line of the key."""
    documents = list(yaml.safe_load_all((SAMPLES / file).read_text().replace("!vault", "")))
    for index in range(len(list(maps_in(documents)))):
        changed = copy.deepcopy(documents)
        target = list(maps_in(changed))[index]
        if all(each is None or isinstance(each, dict) for each in target.values()) and file == "hosts.yaml":
            continue  # here a new key would be a host or a group
        target[key] = value
        text = yaml.safe_dump_all(changed, sort_keys=False)
        (folder / file).write_text(text)
        line = text[: text.index(f"{key}:")].count("\n") + 1
        yield convert([folder / each for each in READ_WITH[file]], folder / "cluster.yaml"), line


def inventory_of(imported):
    return "\n".join(line for line in imported.text.splitlines() if not line.startswith("#"))


def listed(imported):
    return {leaf for each in imported.leftovers for leaf in each.value.leaves()}


@pytest.mark.usefixtures("ansible_once")
@pytest.mark.parametrize("file", READ_WITH)
def test_a_new_key_anywhere_is_carried_over_or_listed(old, file):
    tried = 0
    for imported, line in with_one_more_key(old.site.folder, file, "novelty", "quince"):
        places = {(leaf.file, leaf.line) for leaf in listed(imported)}
        assert "quince" in inventory_of(imported) or (old.site / file, line) in places, line
        tried += 1
    assert tried


@pytest.mark.usefixtures("ansible_once")
@pytest.mark.parametrize("file", READ_WITH)
def test_a_password_anywhere_is_listed_and_not_copied(old, file):
    for imported, line in with_one_more_key(old.site.folder, file, "db-password", "hush-new"):
        assert "hush" not in imported.text + str(imported.problems), line
        assert (old.site / file, line) in {(leaf.file, leaf.line) for leaf in listed(imported)}


@pytest.mark.exhaustive
@pytest.mark.usefixtures("ansible_once")
@pytest.mark.parametrize("file", READ_WITH)
@pytest.mark.parametrize("odd", [None, "odd one", "{{ x }}", [["a"]], {"a": {"b": "c"}}], ids=str)
def test_a_value_of_any_shape_gives_an_inventory_or_an_error_with_a_line(old, file, odd):
    documents = list(yaml.safe_load_all((SAMPLES / file).read_text().replace("!vault", "")))
    for target in list(maps_in(documents)):
        for key, before in list(target.items()):
            target[key] = odd
            (old.site / file).write_text(yaml.safe_dump_all(documents, sort_keys=False))
            target[key] = before
            try:
                imported = convert([old.site / each for each in READ_WITH[file]], old.site / "cluster.yaml")
            except KubegenError as error:
                assert all(each.file.exists() and each.line for each in error.problems), key
            else:
                assert "nodes" in yaml.safe_load(imported.text), key


@pytest.mark.parametrize("name", SETS)
def test_every_value_is_used_or_stands_in_the_list_with_its_line(old, name):
    files = [old.site / each for each in SETS[name]]
    imported = convert(files, old.site / "cluster.yaml")
    leaves = {leaf for document in imported.draft.documents for leaf in document.leaves()}
    assert {leaf for leaf in leaves if not leaf.used} <= listed(imported)
    report = " ".join(imported.report)
    for value, _ in imported.leftovers:
        assert re.search(rf"\b{value.line}(,\d+)*: {re.escape('.'.join(value.keys))}", report)


@pytest.mark.parametrize("name", SETS)
def test_the_list_is_in_the_terminal_and_in_the_file_and_has_no_secret(old, name):
    said = old.site.run("import", *SETS[name]).output
    assert "hush" not in said + old.text
    for line in said.partition("\n\nWrote")[0].splitlines():
        assert f"# {line}".rstrip() in old.text.splitlines()


@pytest.mark.parametrize(
    "data",
    [
        {"auth": {"rootPassword": "x"}},
        {"secrets": {"database": "x"}},
        {"apiKey": 123456},
        {"url": "postgres://user:x@db.example.org/shop"},
        {"url": "https://example.org/hook?token=x"},
        {"args": ["--admin-password", "x"]},
        {"config": "user = a\npassword = x\n"},
        {"tls": "-----BEGIN EC PRIVATE KEY-----"},
        {"join": "abcdef.0123456789abcdef"},
        {"id": "0123456789abcdef0123456789abcdef"},
        {"name": "ENC[AES256_GCM,data:x,type:str]"},
        {"objects": [{"kind": "Secret", "data": {"a": "eA=="}}]},
        {"header": "Bearer x"},
        {"env": ["DB_PW=x"]},
        {"args": ["--requirepass", "x"]},
        {"config": "requirepass x"},
        {"encryptionKeyBase": "x"},
    ],
)
def test_a_secret_is_known_by_its_name_or_its_looks(data):
    assert secrecy.suspects(data)


@pytest.mark.parametrize(
    "data",
    [
        {"enable-bootstrap-token-auth": "true"},
        {"service-account-max-token-expiration": "24h"},
        {"tolerations": [{"key": "dedicated", "operator": "Exists"}]},
        {"tls-cipher-suites": "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"},
        {"image": "registry.example.org/web:1.2.3"},
    ],
)
def test_usual_settings_are_no_secrets(data):
    assert not secrecy.suspects(data)


@pytest.mark.parametrize("broken", ["token: hush: x", "token: *hush", "token: !hush x", 'token: "hush\n"a'])
def test_an_error_does_not_quote_the_line(old, broken):
    old.edit("kubeadm.yaml", "certificateKey: hush-certificates", broken)
    said = old.site.refuses("import", "kubeadm.yaml")
    assert re.match(r"kubeadm.yaml:\d+: error", said)
    assert "hush" not in said


@SLOW
@given(text=st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=20))
def test_any_text_stays_text(text):
    """As a key that is listed in a comment, and as a chart's value."""
    config = yaml.safe_load((SAMPLES / "k0sctl.yaml").read_text())
    config["spec"][f"x{text}\nname: other"] = "1"
    config["spec"]["k0s"]["config"]["spec"]["extensions"]["helm"]["charts"][0]["values"] = {"motto": text}
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "k0sctl.yaml")).write_text(yaml.safe_dump(config, default_style='"'))
        imported = convert([file], Path(folder, "cluster.yaml"))
    written = yaml.safe_load(imported.text)
    assert imported.is_valid
    assert written["name"] == "shop"
    if "charts" in written:
        assert written["charts"]["web"]["values"] == {"motto": text}
    else:
        assert text in {leaf.text for leaf in listed(imported)}


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_give_the_same_inventory(old, name, encoding):
    old.run(*SETS[name], "--to", "plain")
    for file in (file for file in SAMPLES.rglob("*") if file.is_file()):
        (old.site / file.relative_to(SAMPLES)).write_text(file.read_text(), encoding, newline="\r\n")
    if (name, encoding) == ("kubespray-ini", "utf-16"):
        assert "Save it as UTF-8" in old.site.refuses("import", *SETS[name])
    else:
        old.run(*SETS[name])
        assert old.text == (old.site / "plain/cluster.yaml").read_text()


@pytest.mark.parametrize(
    ("file", "written", "instead", "message"),
    [
        ("k0sctl.yaml", "role: worker", "role: boss", ":10: error: spec.hosts.role: this is not a role"),
        ("k0sctl.yaml", "  name: shop", "  name: shop\n  name: other", ":5: error: 'name' is given twice"),
        ("k0sctl.yaml", "  name: shop", "\tname: shop", ":4: error: this line is indented with a tab"),
        ("k0sctl.yaml", "name: shop", "name: [a, b]", ":4: error: metadata.name: expected one value"),
        ("k0sctl.yaml", "k0sctl.k0sproject.io", "example.org", ":1: error: this is none of the formats"),
        ("configmap.yaml", "event-ttl: 3h", "event-ttl: 3h: 4h", ":6: error: not valid YAML"),
        ("talos/talconfig.yaml", "hostname: w1", "hostname: CP1", ":49: error: nodes: this node and the one"),
        ("kubespray/inventory.ini", "w[01:02]", "w[02:01]", ":14: error: this range of hosts does not"),
        ("kubespray/inventory.ini", "w[01:02]", "w[1:999999]", "more than 5,000 hosts"),
        ("kubespray/inventory.ini", "w[01:02]", "w[01:100]", ":14: error: the ends of this range"),
        ("kubespray/inventory.ini", "[etcd]", "[etcd", ":10: error: this is not a group's heading"),
        ("kubespray/inventory.ini", "=hush-become", "=a hush", ":3: error: expected name=value"),
        ("kubespray/inventory.ini", "=hush-become", "='hush", ":3: error: a quotation on this line"),
        ("kubespray/inventory.ini", "[workers]", "[others]", "a group is named that has no heading"),
        ("kubespray/inventory.ini", "\nworkers", "\nkube-node", "error: Ansible cannot read this inventory"),
        ("kubespray/inventory.ini", "[kube-master]\ncp1", "[kube-master]", "no host is in the group"),
        ("k0sctl.yaml", "name: shop", "name: {{ hush }}", "If this is a template, fill it in first"),
        ("k0sctl.yaml", "name: shop", "name: hush\x07", ":4: error: this cannot be read as text"),
    ],
)
def test_bad_input_is_refused_by_line(old, file, written, instead, message):
    refusal = old.edit(file, written, instead).site.refuses("import", file)
    assert message in refusal
    assert "hush" not in refusal


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["k0sctl.yaml", "kubeadm.yaml"], "this is kubeadm's, and k0sctl.yaml:1 is k0sctl's"),
        (["kubeadm.yaml", "configmap.yaml"], "a second ClusterConfiguration"),
        (["nodes.yaml"], "Nodes do not tell the cluster's ranges"),
        (["missing.yaml"], "missing.yaml: error: cannot read this file"),
        (["talos"], "no kubespray inventory"),
        (["k0sctl.yaml", "--to", "kubeadm.yaml"], "there is an inventory already"),
    ],
)
def test_files_that_do_not_fit_are_refused(old, files, message):
    assert message in old.site.refuses("import", *files)


def test_the_format_is_told_by_content(old):
    shutil.copy(old.site / "k0sctl.yaml", old.site / "talconfig.ini")
    assert "from k0sctl's files" in old.run("talconfig.ini")


def test_an_inventory_is_never_overwritten(old):
    old.site.run("init")
    assert "there is an inventory already" in old.site.refuses("import", "k0sctl.yaml")


def test_in_a_flake_of_ones_own_it_goes_into_a_sub_folder(old):
    (old.site / "flake.nix").write_text("{ }")
    old.run("kubeadm.yaml")
    assert yaml.safe_load((old.site / "kubernetes/cluster.yaml").read_text())["flake"] == ".."
    old.site.run("validate", "kubernetes")
