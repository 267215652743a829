"""An install from a git URL, which builds the wheel, renders from outside the checkout."""

import os
import shutil
import subprocess
import sys

from tests.site import ROOT, Site, changed, example, snapshot


def test_an_install_from_git_renders_the_same_as_the_checkout(site):
    source, environment = site.home / "source", site.home / "environment"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests"))
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "--message=all"]):
        subprocess.run(["git", *command], cwd=source, check=True, capture_output=True)
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([environment / "bin/pip", "install", "--quiet", f"git+file://{source}"], check=True)
    shutil.rmtree(source)

    site.write(example("pools")).render()
    other = Site(site.home, "other").write(example("pools"))
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | site.environment
    subprocess.run([environment / "bin/kubegen", "render"], cwd=other.folder, env=variables, check=True)
    assert changed(snapshot(site.folder), snapshot(other.folder)) == {"cluster.lock.json"}
    (installed,) = environment.glob("lib/*/site-packages/kubegen")
    assert {path for path in snapshot(ROOT / "kubegen") if "__pycache__" not in path} <= snapshot(
        installed
    ).keys()
