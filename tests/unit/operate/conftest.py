import pytest

from tests.unit.operate.fleet import Fleet, inventory


@pytest.fixture
def make_fleet(site, monkeypatch):
    def make(planes=3, workers=1, top=""):
        site.write(inventory(planes, workers, top)).render()
        return Fleet(site, monkeypatch)

    return make


@pytest.fixture
def fleet(make_fleet):
    return make_fleet()
