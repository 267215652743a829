"""Each command that kubegen tells people to run is one that its own parser takes."""

import ast
import re
import shlex
import shutil

import click
import pytest

from kubegen.cli import main
from tests.site import ROOT

QUOTED = re.compile(r"[`'](kubegen [a-z][^`'\n]*?)\\?[`']")
VARIABLE = "word"


def parse(command):
    _, *words = shlex.split(command)
    found = main
    while isinstance(found, click.Group):
        found = found.commands[words.pop(0)]
    found.make_context(found.name, words)


def texts(tree):
    """Every string but the docstrings, with one word for each value that is put in."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else VARIABLE for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            yield from texts(node)


def messages(file):
    if file.suffix == ".py":
        return texts(ast.parse(file.read_text()))
    lines = (line for line in file.read_text().splitlines() if not re.match(r"\s*(# |description =)", line))
    return (re.sub(r"\$\{[^}]*\}|\$\w+|\{\{.*?\}\}", VARIABLE, line) for line in lines)


def test_the_commands_in_messages_parse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (VARIABLE, "SNAPSHOT", "FILE", "FOLDER"):
        (tmp_path / name).touch()
    files = (file for top in ("kubegen", "modules", "node", "templates") for file in (ROOT / top).rglob("*"))
    found = {
        (command, str(file.relative_to(ROOT)))
        for file in files
        if file.suffix in (".py", ".nix", ".sh", ".j2", ".yaml")
        for text in messages(file)
        for command in QUOTED.findall(text)
    }
    assert {"kubegen deploy", "kubegen keys push", "kubegen remove word"} <= {command for command, _ in found}
    refused = []
    for command, file in sorted(found):
        try:
            parse(command)
        except (click.UsageError, LookupError) as error:
            refused.append(f"{file}: {command}: {error!r}")
    assert not refused, "\n".join(refused)


@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda file: file.stem)
def test_the_steps_after_a_first_render_parse(site, monkeypatch, example, elsewhere):
    shutil.copytree(ROOT / "examples", site.folder, dirs_exist_ok=True)
    name = "my cluster.yaml" if elsewhere else "cluster.yaml"
    shutil.copy(example, site / name)
    encrypts = "recipients" in re.sub(r".*upload.*", "", example.read_text())
    flags = [] if encrypts or not elsewhere else ["--keys", site.home / "my keys"]
    steps = re.findall(r"(?m)^ +(kubegen .*)$", site.render(name, *flags).partition("\nNext:")[2])
    assert {"check", "deploy", "kubeconfig"} <= {step.split()[1] for step in steps}
    monkeypatch.chdir(site.folder)
    for step in steps:
        parse(step)


def test_the_step_after_init_runs(site):
    step = site.run("init", "my cluster.yaml").output.partition("then run: ")[2]
    assert "Rendered" in site.run(*shlex.split(step)[1:]).output
