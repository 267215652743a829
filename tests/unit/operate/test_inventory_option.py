"""Every command takes its inventory in the same way, and finds it where `init` put it."""

import inspect
import shutil
from pathlib import Path

import click
import pytest

from kubegen.cli import main
from kubegen.errors import KubegenError
from kubegen.project import Project
from tests.site import described


def leaves(command=main, words=()):
    if not isinstance(command, click.Group):
        yield words, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from leaves(inner, (*words, name))


def reads_an_inventory(command):
    return not {"project", "inventory"}.isdisjoint(inspect.signature(command.callback).parameters)


COMMANDS = {words: command for words, command in leaves() if reads_an_inventory(command)}
EACH_COMMAND = pytest.mark.parametrize("words", COMMANDS, ids=" ".join)


def arguments(words):
    return [parameter for parameter in COMMANDS[words].params if isinstance(parameter, click.Argument)]


def takes_a_bare_path(words):
    return any(
        not parameter.expose_value or (parameter.nargs == -1 and parameter.callback)
        for parameter in arguments(words)
    )


@pytest.fixture
def run(site, monkeypatch):
    """Runs a command, with a word for each value that it requires, up to where it opens the inventory."""

    def stop(file, *_):
        raise KubegenError(f"opened {file}")

    def run(words, *, flags=(), last=(), status=1):
        given = []
        for parameter in sorted(
            COMMANDS[words].params, key=lambda parameter: isinstance(parameter, click.Argument)
        ):
            if parameter.required:
                is_folder = not getattr(parameter.type, "file_okay", True)
                given += [
                    *parameter.opts[:1] * isinstance(parameter, click.Option),
                    "folder" if is_folder else "file",
                ]
        return site.run(*words, *flags, *given, *last, status=status).output

    (site / "file").touch()
    for name in ("folder", "prod"):
        (site / name).mkdir()
    for name in ("prod/cluster.yaml", "other.yaml"):
        (site / name).write_text(described())
    monkeypatch.setattr(Project, "open", stop)
    return run


def test_only_a_command_with_arguments_of_its_own_may_refuse_a_bare_path():
    assert {("validate",), ("deploy",), ("keys", "export"), ("etcd", "restore")} <= COMMANDS.keys()
    assert all(takes_a_bare_path(words) or arguments(words) for words in COMMANDS)


@EACH_COMMAND
def test_the_flag_names_a_file_or_its_folder(site, run, words):
    assert run(words, flags=["-i", "other.yaml"]) == "error: opened other.yaml\n"
    assert run(words, flags=["--inventory", "prod"]) == "error: opened prod/cluster.yaml\n"
    page = site.run(*words, "--help").output
    assert "-i, --inventory" in page and "PATH" not in page.partition("\n")[0]


@pytest.mark.parametrize("words", list(filter(takes_a_bare_path, COMMANDS)), ids=" ".join)
def test_a_bare_path_is_the_inventory_and_must_agree_with_the_flag(run, words):
    assert run(words, last=["other.yaml"]) == "error: opened other.yaml\n"
    assert (
        run(words, flags=["-i", "prod"], last=["./prod/cluster.yaml"]) == "error: opened prod/cluster.yaml\n"
    )
    assert "Two inventories" in run(words, flags=["-i", "prod"], last=["other.yaml"], status=2)
    assert "Two inventories" in run(words, last=["other.yaml", "-i", "prod"], status=2)


@EACH_COMMAND
def test_it_is_found_where_init_put_it(site, run, words):
    (site / "flake.nix").write_text("{ }")
    assert "no cluster.yaml in this folder\n" in run(words), "prod/ may be another tool's"
    assert site.run("init").output.endswith("then run: kubegen render\n")
    assert run(words) == "error: opened kubernetes/cluster.yaml\n"
    assert site.run("init", "staging").output.endswith("kubegen render -i staging/cluster.yaml\n")
    assert "-i kubernetes/cluster.yaml, or -i staging/cluster.yaml" in run(words)


@pytest.mark.parametrize(
    "words",
    [
        "validate",
        "show",
        "render",
        "check",
        "sync",
        "bootstrap",
        "status",
        "kubeconfig",
        "keys status",
        "keys renew",
        "keys export",
    ],
)
def test_a_folder_may_follow_the_commands_that_always_took_one(run, words):
    assert run(tuple(words.split()), last=["prod"]) == "error: opened prod/cluster.yaml\n"


@pytest.mark.parametrize(
    ("line", "inventory", "key", "value"),
    [
        ("deploy w1 other.yaml cp1", "other.yaml", "names", ("w1", "cp1")),
        ("deploy prod", None, "names", ("prod",)),
        ("deploy prod/", "prod", "names", ()),
        ("deploy w1.example.org", None, "names", ("w1.example.org",)),
        ("hardware cp1 w1", None, "names", ("cp1", "w1")),
        ("status -i other.yaml prod", "other.yaml", "names", ("prod",)),
        ("keys rotate secrets other.yaml", "other.yaml", "chosen", ("secrets",)),
        ("logs w1 kubelet.service", None, "unit", "kubelet.service"),
        ("logs w1 kubelet prod", "prod", "unit", "kubelet"),
        ("etcd snapshot prod", None, "file", Path("prod")),
        ("ssh w1 cat other.yaml", None, "command", ("cat", "other.yaml")),
    ],
)
@pytest.mark.usefixtures("run")
def test_a_commands_own_arguments_are_not_mistaken_for_it(site, monkeypatch, line, inventory, key, value):
    monkeypatch.chdir(site.folder)
    command, words = main, line.split()
    while isinstance(command, click.Group):
        command = command.commands[words.pop(0)]
    found = command.make_context(command.name, words).params
    assert (found["inventory"], found[key]) == (inventory and Path(inventory), value)


def test_an_inventory_does_not_stand_in_for_a_name(site):
    site.write(described())
    assert "Missing argument" in site.run("install", "cluster.yaml", status=2).output
    assert "is not one of" in site.run("keys", "rotate", "secret", "cluster.yaml", status=2).output


def test_a_flake_works_without_naming_its_inventory(site):
    (site / "flake.nix").write_text("{ }")
    site.run("init")
    assert "\n    kubegen deploy\n" in site.render()
    assert "cp1" in site.run("show").output
    assert site.run("validate", "-i", site.folder).output.startswith(
        f"{site.folder}/kubernetes/cluster.yaml is"
    )


def test_another_cluster_in_a_sub_folder_is_never_taken_or_passed_over_silently(site):
    site.write(described()).render("--no-keys")
    site.run("init", "staging")
    site.render("-i", "staging", "--no-keys")
    assert site.run("show").stderr == "Using ./cluster.yaml, not staging/cluster.yaml. Choose with -i.\n"
    assert site.run("show", "-i", ".").stderr == ""
    shutil.move(site / "cluster.yaml", site / "prod.yaml")
    assert "Name the one that you mean: -i staging/cluster.yaml" in site.refuses("deploy")
