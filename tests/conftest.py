from collections import Counter, defaultdict

import pytest
from hypothesis import HealthCheck, settings

from tests.toolbox import nix, sources

pytest.register_assert_rewrite("tests.site", "tests.nixos.site")

# Seeded, so that a run that fails fails again.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the long scenarios")
    parser.addoption("--conformance", action="store_true", help="run upstream's conformance specs too")
    parser.addoption("--vm", action="store_true", help="also boot NixOS in QEMU")
    parser.addoption("--backwards", action="store_true", help="run the tests in reverse order")


def pytest_configure(config):
    sources.uncaptured = config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A file that is named on the command line runs whole."""
    whole = config.getoption("--all") or any(".py" in argument for argument in config.args)
    for item in items:
        if item.get_closest_marker("long") and not whole:
            item.add_marker(pytest.mark.skip("a long scenario: ./run-tests --all runs it"))
        if item.get_closest_marker("conformance") and not config.getoption("--conformance"):
            item.add_marker(pytest.mark.skip("upstream's specs: ./run-tests --conformance runs them"))
        if item.nodeid.startswith("tests/nixos/") and not config.getoption("--vm"):
            item.add_marker(pytest.mark.skip("booted NixOS: ./run-tests --vm runs it"))
        # One process runs the labs, one at a time. The others take a file each.
        group = "lab" if item.nodeid.startswith(("tests/lab/", "tests/nixos/")) else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
    if config.getoption("--backwards"):
        items.reverse()


def pytest_terminal_summary(terminalreporter):
    """Each reason for a skip once, with its files. pytest's own list has a line for each test."""
    for name in nix.not_as_locked():
        terminalreporter.line(
            f"{nix.INPUTS / name} was tested, and is not the tree in flake.lock", yellow=True
        )
    skipped = defaultdict(Counter)
    for report in terminalreporter.getreports("skipped"):
        *_, reason = report.longrepr
        skipped[reason.removeprefix("Skipped: ")][report.fspath] += 1
    for reason, files in sorted(skipped.items()):
        terminalreporter.line(f"SKIPPED {files.total()}: {reason}", yellow=True)
        for file, count in sorted(files.items()):
            terminalreporter.line(f"  {count:3} in {file}")


@pytest.fixture
def site(tmp_path):
    from tests.site import Site

    return Site(tmp_path)
