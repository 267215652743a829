"""Manifests, values and host files mean to kubegen what they mean to the real kubectl and Helm."""

import json
import random
import subprocess
import textwrap

import pytest

from kubegen.errors import KubegenError
from kubegen_node.agent import sources
from kubegen_node.agent.kube_yaml import load
from tests.site import cluster_of, described
from tests.toolbox import program

WORDS = ("y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "t", "f")
KNOWN = "~ = 1_000 0b101 22:22 1e3 0o17 0644 08 1.30 2024-01-01 2024-01-01T10:00:00Z 0b-1 .5 .1_0 1e400"
PARTS = "001789_..eE+-xXoObBf:"
STRUCTURE = """
base: &base { a: 1, b: 1 }
early: { a: 2, <<: *base }
late: { <<: *base, a: 2 }
several: { <<: [{ a: 3 }, *base] }
tagged: [!!str yes, !!int "3", !!bool "yes", !!float 3, "yes", 'no']
keys: { "on": 1, 'no': 2, !!str 010: 3 }
block: |
  yes
"""


def scalars():
    chance = random.Random(1)
    made = ("".join(chance.choices(PARTS, k=chance.randint(1, 6))) for _ in range(6000))
    cased = (
        case(word) for word in WORDS for case in (str, str.upper, str.title, lambda w: w.title().swapcase())
    )
    return sorted(
        {text for text in (*KNOWN.split(), *cased, *made) if text != "-" and not text.endswith(":")}
    )


def document():
    keys = (text for text in scalars() if load(f"- {text}") != [[None]] and abs(size(text)) < 1e30)
    values = "".join(f"- {text}\n" for text in scalars())
    named = "".join(f"- {text}: 1\n" for text in keys)
    return f"values:\n{values}named:\n{named}{STRUCTURE}"


def size(text):
    [[found]] = load(f"- {text}")
    return found if isinstance(found, int | float) else 0


def as_object(text):
    return "apiVersion: lab.test/v1\nkind: Thing\nmetadata: { name: a }\nspec:\n" + textwrap.indent(
        text, "  "
    )


def by_kubectl(text):
    words = (
        "patch",
        "--local",
        "--filename=-",
        "--type=merge",
        "--patch={}",
        "--output=json",
        "--kubeconfig=/dev/null",
    )
    return subprocess.run([program("kubectl"), *words], input=as_object(text), capture_output=True, text=True)


def by_helm(text, folder):
    (folder / "templates").mkdir()
    (folder / "Chart.yaml").write_text("{ apiVersion: v2, name: a, version: 1.0.0 }")
    (folder / "templates/a.yaml").write_text("{{ toJson .Values }}")
    (folder / "given").write_text(text)
    said = subprocess.check_output(
        [program("helm"), "template", folder, "--values", folder / "given"], text=True
    )
    return json.loads(said.splitlines()[-1])


def by_the_agent(text):
    return json.loads(json.dumps(sources.parse(text)))


def differences(ours, theirs):
    """As JSON, in which `true` is not 1."""
    pairs = [pair for key in theirs for pair in zip(*(listed(x[key]) for x in (ours, theirs)), strict=True)]
    return [pair for pair in pairs if len({spelt(value) for value in pair}) > 1]


def listed(value):
    return value if isinstance(value, list) else [value]


def spelt(value):
    return json.dumps(json.loads(json.dumps(value), parse_int=lambda text: float(text) + 0), sort_keys=True)


def by_the_inventory(text):
    cluster = cluster_of(described(f"manifests:\n  a:\n{textwrap.indent(text, '    ')}"))
    return cluster.inventory.attachments.manifests["a"]


@pytest.mark.parametrize("read", [by_the_inventory, by_the_agent])
def test_a_manifest_and_a_host_file_are_read_as_kubectl_reads_them(read):
    theirs = json.loads(by_kubectl(text := document()).stdout)["spec"]
    assert len(theirs["values"]) > 4000
    [ours] = read(as_object(text))
    assert differences(ours["spec"], theirs) == []
    assert list(map(type, ours["spec"]["values"])) == list(map(type, theirs["values"]))


def test_values_are_read_as_helm_reads_them(tmp_path):
    chart = "charts:\n  a:\n    chart: oci://example.org/a\n    version: 1.0.0\n    values:\n"
    ours = cluster_of(described(chart + textwrap.indent(text := document(), " " * 6))).charts["a"].values
    assert differences(ours, by_helm(text, tmp_path)) == []


@pytest.mark.parametrize("text", ["a: .inf", "a: -.INF", "a: .NaN", "~: a", "[a]: b"])
def test_what_kubectl_refuses_is_refused(text):
    assert by_kubectl(text).returncode
    with pytest.raises(ValueError):
        load(text)
    with pytest.raises(KubegenError):
        by_the_inventory(as_object(text))
