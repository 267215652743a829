"""Shell is only glue. The scripts that Nix wraps get ShellCheck in their builds as well."""

import subprocess

from kubegen.status import support
from tests.site import ROOT
from tests.toolbox import program

SCRIPTS = [path for top in ("kubegen", "modules", "node") for path in (ROOT / top).rglob("*.sh")]
SCRIPTS += [ROOT / "run-tests", ROOT / ".ci/run"]


def shellcheck(*files, text=""):
    done = subprocess.run(
        [program("shellcheck"), "--shell=bash", *files], input=text, capture_output=True, text=True
    )
    assert not done.returncode, done.stdout


def test_there_is_little_of_it():
    lines = {path.name: len(path.read_text().splitlines()) for path in SCRIPTS}
    assert lines["probe.sh"] and max(lines.values()) <= 70 and sum(lines.values()) <= 600, lines


def test_all_of_it_passes_shellcheck():
    shellcheck(*SCRIPTS)
    commands = support.ON_EACH_NODE | support.ON_EACH_MEMBER | support.ON_ONE_CONTROL_PLANE
    shellcheck("-", text="\n".join(commands.values()))
