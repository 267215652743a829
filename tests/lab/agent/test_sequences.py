"""Random changes and kills end in the listed state."""

import json
import random
import time

import pytest

from .harness import claim, item

long = pytest.mark.long


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=long) for seed in (2, 3, 4))])
def test_random_changes_and_kills_end_in_the_listed_state_with_every_claim(agent, cluster, seed):
    chance, label, lines, claims = random.Random(seed), f"seed={seed}", {}, set()
    names = [f"s{seed}{letter}" for letter in "abcde"]
    namespaces = [f"s{seed}{letter}" for letter in "xy"]

    def objects_of(name, line):
        """Its `shared` object keeps its name through a rename, and so changes hands."""
        where = line["namespace"]
        found = [item("ConfigMap", name, where, data={"word": line["word"]})]
        found += [item("ConfigMap", f"{name}-extra", where)] * line["extra"]
        found += [claim(f"{name}-{line['claim']}", where), claim(line["shared"], where)]
        found += [item("ConfigMap", line["shared"], where, data={"word": name})]
        return [x | {"metadata": x["metadata"] | {"labels": {"seed": str(seed)}}} for x in found]

    def state():
        objects = {name: objects_of(name, line) for name, line in lines.items() if not line["is_chart"]}
        objects["homes"] = [item("Namespace", name, None) for name in namespaces]
        charts = {}
        for name, line in lines.items():
            if line["is_chart"]:
                charts |= agent.chart(name, *objects_of(name, line), namespace=line["namespace"])
        return agent.next_state(objects, charts)

    def there(kind):
        items = cluster.get(kind, "--all-namespaces", f"--selector={label}")["items"]
        return [x for x in items if "deletionTimestamp" not in x["metadata"]]

    def check():
        agent.settle()
        wanted = [
            x for name, line in lines.items() for x in objects_of(name, line) if x["kind"] == "ConfigMap"
        ]
        seen, listed = (
            {(x["metadata"]["namespace"], x["metadata"]["name"]): x.get("data") for x in items}
            for items in (there("configmaps"), wanted)
        )
        assert seen == listed
        releases = json.loads(agent.helm("list", "--all-namespaces", "--output=json"))
        charts = {(name, line["namespace"], "deployed") for name, line in lines.items() if line["is_chart"]}
        assert {(x["name"], x["namespace"], x["status"]) for x in releases} == charts
        assert claims <= {x["metadata"]["uid"] for x in there("persistentvolumeclaims")}

    for step in range(1, 25):
        old, free = chance.choice(sorted(lines) or [None]), [name for name in names if name not in lines]
        action = chance.choice(["add", "change", "change", "rename", "remove"] if len(lines) > 1 else ["add"])
        fields = {
            "word": f"word{step}",
            "extra": chance.random() < 0.5,
            "claim": chance.choice("pq"),
            "namespace": chance.choice(namespaces),
            "is_chart": chance.random() < 0.7,
        }
        if action == "add" and free:
            lines[chance.choice(free)] = fields | {"shared": f"shared{step}"}
        elif action == "change":
            lines[old] |= dict(chance.sample(sorted(fields.items()), 2))
        elif action == "rename" and free:
            lines[chance.choice(free)] = lines.pop(old)
        elif action == "remove":
            del lines[old]
        print(step, action, lines)
        agent.start(state())
        if step % 8:
            time.sleep(chance.uniform(0.3, 1.8))
            agent.kill()
        else:
            check()
        claims |= {x["metadata"]["uid"] for x in cluster.get("pvc", "-A", f"--selector={label}")["items"]}
    assert len(claims) > 8
