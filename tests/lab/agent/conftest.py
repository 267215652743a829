import pytest

from tests.lab.cluster import Cluster

from .harness import Agent

INVENTORY = "{ name: agent, nodes: { box: { role: control-plane, address: 192.0.2.11 } } }"


@pytest.fixture(scope="package")
def cluster():
    with Cluster(INVENTORY) as cluster:
        cluster.up()["box"].succeed("systemctl stop kubegen-apply")
        yield cluster


@pytest.fixture
def agent(cluster):
    agent = Agent(cluster)
    yield agent
    print(agent.log)
    agent.phase.unlink(missing_ok=True)
    agent.give()
    agent.kill()
