import pytest

from tests.lab.site import Site

from .servers import one_cluster

SERVERS = ("cp1", "cp2", "cp3")
# On IPv6, where k3s has other loopback addresses, and with the settings that change its snapshot commands.
INVENTORY = """
name: edge
distribution: k3s
k3s: {settings: {etcd-s3: true, etcd-snapshot-compress: true}}
addons: {coredns: false}
defaults:
  ssh: {connectionTimeout: 5s, retryTimeout: 8s}
nodes:
  cp1: {address: "fd00::11", role: control-plane}
  cp2: {address: "fd00::12", role: control-plane}
  cp3: {address: "fd00::13", role: control-plane}
  w1: {address: "fd00::21"}
"""


@pytest.fixture(scope="module")
def first_deploy():
    with Site(INVENTORY) as site:
        site.machines(*site.inventory["nodes"])
        yield site, site.deploy()


@pytest.fixture
def site(first_deploy):
    """Each test leaves it as one healthy cluster."""
    site = first_deploy[0]
    yield site
    one_cluster(site, *SERVERS)
    site.settle()
