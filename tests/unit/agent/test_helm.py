"""The agent reads the objects out of Helm's output."""

import pytest

from kubegen_node.agent import sources
from kubegen_node.agent.helm import Helm

CRD = b"---\n# Source: app/crds/a.yaml\nkind: CustomResourceDefinition\nmetadata: { name: a }\n"


@pytest.mark.parametrize("before", [b"", b"Pulled: registry.example.org/app:1\nDigest: sha256:00\n"])
def test_helms_report_of_a_pull_is_not_taken_for_an_object(monkeypatch, before):
    """Helm 4.2.0 writes it to standard error, and 4.2.2 to standard output."""
    monkeypatch.setattr(Helm, "run_on", lambda *_: before + CRD)
    found = sources.parse(Helm(lambda: None).template("app", {}))
    assert found == [{"kind": "CustomResourceDefinition", "metadata": {"name": "a"}}]
