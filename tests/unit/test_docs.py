"""The manual's inventories are valid, its commands exist, and those that need no machine run."""

import re
import shlex
import shutil
import subprocess

import click
import pytest
import yaml

from kubegen.cli import main
from tests.site import ROOT, example

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
OFFLINE = (
    "init",
    "render",
    "show",
    "schema",
    "completion",
    "kubeconfig",
    "keys status",
    "keys renew",
    "keys export",
)


def blocks(page, *languages):
    return re.findall(
        rf"^```(?:{'|'.join(languages)})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE
    )


def kubegen_words(line):
    """The arguments of the kubegen command on this line, if there is one."""
    if "kubegen" not in line:
        return None
    words = shlex.split(re.split(r" [|>] ", line.removeprefix("$ ").rpartition("&& ")[2])[0], comments=True)
    return words[1:] if words and words[0].endswith("kubegen") else None


def each_page(*languages):
    return [
        pytest.param(page, text, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, text in enumerate(blocks(page, *languages))
    ]


@pytest.mark.parametrize(("page", "text"), each_page("yaml"))
def test_an_inventory_renders(site, page, text):
    """A fragment gets the keys that it lacks from the smallest inventory."""
    shutil.copy(ROOT / "examples/operator.pub", site.folder)
    for name in re.findall(r"[\w.]+\.(?:sops\.yaml|age)\b", text):
        (site / name).write_text("age-encryption.org/v1\n")  # nothing decrypts it here
    missing = {
        key: value
        for key, value in yaml.safe_load(example("single")).items()
        if key not in yaml.load(text, yaml.BaseLoader)
    }
    assert "warning" not in site.write(text + (yaml.safe_dump(missing) if missing else "")).render(
        "--no-keys"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_parse_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    (tmp_path / "old/pki").mkdir(parents=True)  # what the reader has made by then
    (tmp_path / "old/last.db").touch()
    (tmp_path / "new").mkdir()
    monkeypatch.chdir(tmp_path / "new")
    lines = (line for block in blocks(page, "console", "sh") for line in block.splitlines())
    for words in filter(None, map(kubegen_words, lines)):
        command = main
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / (target or page.name)).read_text()
        assert not anchor or anchor in (
            re.sub(r"\W+", "-", h.lower()) for h in re.findall(r"^#+ (.*)", text, re.M)
        )


def follow(site, page, inventory=""):
    """Runs the page's offline commands in order. After `init`, the reader types the page's inventory in."""
    ran = 0
    for line in (line for block in blocks(ROOT / page, "console") for line in block.splitlines()):
        if line.startswith("$ git "):
            subprocess.run(shlex.split(line[2:]), cwd=site.folder, check=True, capture_output=True)
        elif (words := kubegen_words(line)) and " ".join(words).startswith(OFFLINE):
            site.run(*words)
            ran += 1
            if words[0] == "init" and inventory:
                site.write(inventory)
    return ran


def test_getting_started(site):
    (inventory,) = blocks(ROOT / "docs/getting-started.md", "yaml")
    assert follow(site, "docs/getting-started.md", inventory) == 6
    assert "https://192.0.2.10:6443" in (site.home / "kube/config").read_text()


def test_an_existing_flake(site):
    (site / "flake.nix").write_text("{ }")
    assert follow(site, "docs/existing-flake.md") == 2
    assert (site / "kubernetes/hosts/cp1/default.nix").exists()


def test_keys(site):
    site.write(example("ha")).render()
    assert follow(site, "docs/keys.md") == 3
    assert (site.home / "cp1-keys/kube/ca.pem").exists()


def test_access(site):
    site.write(example("ha")).render()
    assert follow(site, "docs/access.md") == 2
    assert (site.home / "ci.kubeconfig").exists()


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\((docs/[^)#]+)", (ROOT / "README.md").read_text().partition("## Manual")[2]))
    assert listed == {str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md")}


def test_each_row_of_the_threat_model_has_a_test():
    rows = re.findall(r"^\| (.+?) \|", (ROOT / "docs/threat-model.md").read_text(), re.M)[1:]
    texts = (file.read_text() for file in ROOT.glob("tests/**/*.py"))
    assert {row for text in texts for row in re.findall(r'@pytest\.mark\.threat\("(.+)"\)', text)} == set(
        rows
    )
