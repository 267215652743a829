"""The small commands, and how the command line behaves as a whole."""

import json
import re
import subprocess
import sys

import pytest

from kubegen import __version__
from kubegen.project import job
from tests.site import ROOT, Site, described, example


def test_the_starter_renders_also_with_every_comment_taken_in(site):
    site.run("init", "--name", "no")
    assert "Rendered no " in site.render()
    assert "already" in site.refuses("init")
    site.write(re.sub(r"(?m)^# (?=  |\w+:$)", "", (site / "cluster.yaml").read_text()))
    assert "5 nodes" in site.render()


def test_in_a_flake_init_starts_a_sub_folder_and_render_prints_the_import(site):
    (site / "flake.nix").write_text("{ }")
    site.run("init")
    output = site.render("kubernetes")
    assert "(import ./kubernetes/hosts { }).nixosModules.cp1" in output
    assert (site / "flake.nix").read_text() == "{ }"
    assert not [
        path
        for path in (site / "kubernetes").rglob("*")
        if path.match("flake.*") or path.match("hosts/*/configuration.nix")
    ]


@pytest.mark.parametrize("group", [(), ("keys",), ("etcd",)])
def test_no_summary_of_a_command_is_cut_short(site, group):
    assert "..." not in site.run(*group, "--help").stdout.partition("Commands:")[2]


def test_what_nix_cannot_see_is_refused(site):
    (site.home / "mine.nix").touch()
    assert "outside the flake" in site.write(described("defaults: { modules: ../mine.nix }")).refuses(
        "render"
    )


def test_show(site):
    site.write(example("dual-stack-external-etcd"))
    assert "cp1 control-plane 2001:db8::11, 192.0.2.11 fd00:10:244::/64, 10.244.0.0/24" in " ".join(
        site.run("show").output.split()
    )
    assert json.loads(site.run("show", "--json").output)["network"]["dns"] == "fd00:10:96::a"
    assert "group1 --> group2" in site.run("show", "--mermaid").output
    assert [path.name for path in site.folder.iterdir()] == ["cluster.yaml"]


def test_validate_reports_as_json(site):
    (problem,) = json.loads(site.write(described("nmae: x")).run("validate", "--json", status=1).output)[
        "problems"
    ]
    assert (problem["file"], problem["line"], problem["remedy"]) == ("cluster.yaml", 2, "Did you mean name?")


def test_check_refuses_stale_output(site):
    site.write(described()).render()
    assert "not up to date" in site.edit(".11 }", ".11, labels: a=b }").refuses("check")


def test_exit_statuses(site):
    assert "kubegen init" in site.refuses("render")
    assert __version__ in site.run("--version").output
    site.run("render", "--nonsense", status=2)
    site.write(described()).run("keys", "export", "cp1", status=2)


def test_a_traceback_needs_debug(site, monkeypatch):
    monkeypatch.setattr(job, "render", lambda *_: 1 / 0)
    site.write(described())
    with pytest.raises(AssertionError, match="Run it with --debug"):
        site.render()
    assert isinstance(site.run("render", "--debug", status=1).exception, ZeroDivisionError)


def test_bash_completes_a_command(tmp_path):
    script = Site(tmp_path).run("completion", "bash").output
    launcher = tmp_path / "kubegen"
    launcher.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m kubegen "$@"\n')
    launcher.chmod(0o755)
    ask = f"COMP_WORDS=(kubegen keys ren); COMP_CWORD=2; _kubegen_completion {launcher}; echo $COMPREPLY"
    assert (
        subprocess.run(["bash", "-c", script + ask], capture_output=True, text=True, cwd=ROOT).stdout
        == "renew\n"
    )


def test_help_imports_none_of_the_work():
    program = "import sys, kubegen.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT
    ).stdout.split()
    assert "click" in loaded
    assert not {"pydantic", "cryptography", "jinja2", "yaml", "rich"} & set(loaded)


@pytest.mark.parametrize("words", [["-v", "render"], ["render", "--verbose"], ["-v", "render", "-v"]])
def test_verbose_shows_each_program_once(site, words):
    subprocess.run(["git", "init", "-q"], cwd=site.folder, check=True)
    assert site.write(described()).run(*words).stderr == "$ git -C . ls-files -z :/\n"
