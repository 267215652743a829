"""docs/first-application.md, typed in line by line at a site that has only a mirror."""

import json

import pytest

from tests.lab import lab
from tests.lab.addons import servers
from tests.lab.cluster import in_parallel
from tests.lab.node import Node
from tests.lab.reader import Reader
from tests.lab.registry import registry, serving
from tests.lab.site import CONFIGURATION, Site
from tests.lab.waiting import eventually
from tests.toolbox import go, nix
from tests.unit.test_docs import blocks

from . import mirror

pytestmark = pytest.mark.long

PAGE = nix.PROJECT / "docs/first-application.md"
CHARTS = {
    "repository": f"https://{servers.HOST}:{servers.CHARTS_PORT}",
    "ca": "outside.pem",
    "credentialsFile": "/persist/charts",
}
DISK = '{ fileSystems."/persist" = { device = "/dev/vdb"; fsType = "ext4"; neededForBoot = true; }; }'


@pytest.fixture
def site():
    lab.require()
    for build in (go.LOCAL_PATH, go.METRICS_SERVER):
        build.source.require()
    (inventory,) = blocks(PAGE, "yaml")
    with Site(inventory, {"outside.pem": servers.CA.pem.decode()}) as site:
        for name in site.inventory["nodes"]:
            (site.flake / f"hosts/{name}/configuration.nix").write_text(
                f"{{ imports = [ {CONFIGURATION} {DISK} ]; }}"
            )
        yield site


def test_a_new_cluster_serves_a_stateful_application_whose_data_outlast_the_root(site):
    wanted = json.loads(site.kubegen("show", "--images", "--json").stdout)
    charts = mirror.repository([(each["chart"], each["version"]) for each in wanted["charts"]], site.folder)
    repository = serving(charts, servers.CREDENTIALS)
    images = registry(mirror.images(wanted["images"]))
    site.inventory["registries"] = {"*": {"mirrors": f"http://{servers.HOST}:{servers.MIRROR_PORT}"}}
    site.inventory["addons"]["metricsServer"] = dict(CHARTS)
    site.inventory["addons"]["traefik"] |= CHARTS | {"values": {"global": {"checkNewVersion": False}}}
    site.render()
    site.machines(*site.inventory["nodes"])
    site["one"].succeed("cat > /persist/charts", stdin=servers.CREDENTIALS)
    site.run("git", "init", site.flake)
    reader, lines = Reader(site, site.flake), Reader.lines(PAGE)

    with (
        site.serve(images, port=servers.MIRROR_PORT),
        site.serve(repository, servers.tls(site.folder), servers.CHARTS_PORT),
    ):
        said = {line: reader.type(line) for line in lines}
    requests = [line for line in lines if line.startswith("curl")]
    assert [said[line] for line in requests] == ["remember me\n"] * 2
    assert {row.split()[0] for row in said[lines[-1]].splitlines()[1:]} == set(site.nodes)
    assert "warning: nothing" not in said["kubegen deploy"]
    pulled = {path.removeprefix("/v2/").partition("/blobs/")[0] for path in images.seen if "/blobs/" in path}
    assert pulled == {each.partition("/")[2].partition(":")[0] for each in wanted["images"]}

    folder = site.get("persistentvolumes")["items"][0]["spec"]["local"]["path"]
    for command in (("remove", "two"), ("reset", "two"), ("reset", "--all")):
        assert f"  default/data-notes-0 (1Gi) in {folder}\n" in site.refusal(*command)

    nodes = site.nodes.values()
    site["two"].succeed("touch /var/lib/forgotten")
    for step in (Node.crash, Node.wipe, Node.start):
        in_parallel(step, nodes)
    site.wait_until_ready()
    site["two"].fail("test -e /var/lib/forgotten")
    for line in requests:
        eventually(lambda line=line: reader.type(line) == "remember me\n", "the note", 240)

    site.kubectl("delete", crd := "crd/grpcroutes.gateway.networking.k8s.io")
    with site.serve(repository, servers.tls(site.folder), servers.CHARTS_PORT):
        eventually(lambda: site.get(crd), "the deleted CRD to return", 120)

    site.kubectl("patch", "statefulset/notes", "--patch=spec: {replicas: 0}")
    site.kubectl("delete", "persistentvolumeclaim/data-notes-0")
    site["two"].wait_until_fails(f"test -e {folder}")
