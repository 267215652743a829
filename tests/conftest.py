import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.site")

# Seeded, so that a run that fails fails again.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the long lab scenarios")


def pytest_collection_modifyitems(config, items):
    """A file that is named on the command line runs whole."""
    if not config.getoption("--all") and not any(".py" in argument for argument in config.args):
        for item in items:
            if item.get_closest_marker("long"):
                item.add_marker(pytest.mark.skip("a long lab scenario: ./run-tests --all runs it"))


@pytest.fixture
def site(tmp_path):
    from tests.site import Site

    return Site(tmp_path)
