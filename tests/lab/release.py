"""A site that a release has deployed with its own code."""

import os
import subprocess
from contextlib import contextmanager

import pytest

from tests.toolbox import nix

from .site import Site

FIRST, LATEST = "77a4de3", "ec672b4"


class _OfTheRelease(Site):
    def __init__(self, inventory, tree):
        self.tree = tree
        super().__init__(inventory)

    def kubegen(self, *args, **options):
        first = {"PYTHONPATH": f"{self.tree}{os.pathsep}{nix.PROJECT}"} if self.tree else {}
        return super().kubegen(*args, **{"env": self.environment | first} | options)


def unpacked(commit, folder):
    command = ["git", "archive", commit, "kubegen", "modules", "templates"]
    if (archive := subprocess.run(command, cwd=nix.PROJECT, capture_output=True)).returncode:
        pytest.skip(f"this checkout lacks the commit {commit}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


@contextmanager
def deployed_by_the_release(inventory, folder, commit=FIRST):
    """From then on, its kubegen is today's."""
    with _OfTheRelease(inventory, unpacked(commit, folder)) as site:
        site.machines(*site.inventory["nodes"])
        site.deploy()
        site.tree = None
        yield site
