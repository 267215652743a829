"""What the agent does for a plan, a deployment, `status` and `prune`, on a real API server."""

import json
import time
from collections.abc import Callable, Iterator

from benchmarks.measuring import Cost, side_by_side
from tests.lab.agent.conftest import INVENTORY
from tests.lab.agent.harness import Agent, claim, item
from tests.lab.cluster import Cluster

Row = tuple[str, Cost, str, Cost]


def clocked(action: Callable[[], object]) -> Callable[[], Cost]:
    def side() -> Cost:
        started = time.perf_counter()
        action()
        return Cost(time.perf_counter() - started)

    return side


def rows() -> Iterator[Row]:
    with Cluster(INVENTORY) as cluster:
        cluster.up()["box"].succeed("systemctl stop kubegen-apply")
        agent = Agent(cluster)
        for objects, charts in ((20, 2), (2000, 30)):
            yield from _of_size(agent, objects, charts)
        agent.kill()


def _of_size(agent: Agent, count: int, releases: int) -> Iterator[Row]:
    cluster, size = agent.cluster, f"{count:,} objects and {releases} charts"
    objects = {"many": [item("ConfigMap", f"c{number}", data={"a": "b"}) for number in range(count)]}
    parts = (claim("{{ .Release.Name }}", None), item("ConfigMap", "{{ .Release.Name }}", None))
    charts = {name: chart for n in range(releases) for name, chart in agent.chart(f"r{n}", *parts).items()}
    agent.give(objects, charts)

    def kubectl(*words: str) -> Callable[[], Cost]:
        listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects["many"]})
        return clocked(lambda: cluster.kubectl(*words, stdin=listing))

    applying = ("apply", "--server-side", "--field-manager=bench", "--filename=-")
    everything = kubectl("get", "all,configmaps,secrets,pvc", "--all-namespaces", "--output=json")
    ours, theirs = side_by_side(
        3, clocked(lambda: agent.ask("differences")), kubectl(*applying, "--dry-run=server")
    )
    yield f"the plan for {size}", ours, "kubectl's dry run of the objects", theirs
    ours, theirs = side_by_side(3, clocked(lambda: agent.give(objects, charts)), kubectl(*applying))
    yield "applying them again", ours, "`kubectl apply` of the objects", theirs
    ours, theirs = side_by_side(3, clocked(lambda: agent.ask("report")), everything)
    yield "their health", ours, "`kubectl get` of all", theirs
    agent.give(objects)
    ours, theirs = side_by_side(3, clocked(lambda: agent.ask("prune", "list")), everything)
    yield "listing what those charts leave behind", ours, "`kubectl get` of all", theirs
