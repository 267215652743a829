"""Of a chart with `crdsOnly`, only the CRDs are applied."""

from kubegen_node.agent import crds
from kubegen_node.agent.record import Lease, LockedRecord, Record

from .cluster import Server, item

FOLDER = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def crd(name, version):
    return item(name, "CustomResourceDefinition", spec=version)


def test_only_missing_ones_and_its_own_are_written():
    api = Server()
    api.put(f"{FOLDER}/theirs", crd("theirs", "later"))
    record = LockedRecord(Record(api), Lease(api, "cp1"))
    for version in ("first", "second"):
        assert not crds.are_current(record, "chart", version)
        crds.apply(record, "chart", version, [crd("ours", version), crd("theirs", version)], ())
        assert crds.are_current(record, "chart", version)
    assert [api.get(f"{FOLDER}/{name}")["spec"] for name in ("ours", "theirs")] == ["second", "later"]
    api.delete(f"{FOLDER}/ours")
    assert not crds.exist(record, "chart")
