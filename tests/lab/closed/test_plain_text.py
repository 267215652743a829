"""What would leave in plain text, or for the wrong server: a request for a secure site, and a password."""

import contextlib

import pytest

from kubegen.addons.traefik import Traefik
from tests.lab import lab, workloads
from tests.lab.addons import servers
from tests.lab.addons.servers import HOST
from tests.lab.addons.test_access import output_of
from tests.lab.applications import mirror
from tests.lab.cluster import Cluster
from tests.lab.registry import registry, serving
from tests.lab.waiting import eventually
from tests.toolbox import program

pytestmark = pytest.mark.long

MIRROR = f"http://{HOST}:{servers.MIRROR_PORT}"
PRIVATE = {"alone": servers.REGISTRY_PORT, "mirrored": servers.REGISTRY_PORT + 1}
INVENTORY = f"""
name: plain
addons:
  traefik:
    repository: http://{HOST}:{servers.CHARTS_PORT}
    values: {{ global: {{ checkNewVersion: false }} }}
registries:
  "*": {{ mirrors: "{MIRROR}" }}
  "{HOST}:{PRIVATE["alone"]}": {{ credentialsFile: /root/pull, ca: outside.pem }}
  "{HOST}:{PRIVATE["mirrored"]}": {{ credentialsFile: /root/pull, ca: outside.pem, mirrors: "{MIRROR}" }}
nodes:
  box: {{ role: control-plane, address: 192.0.2.11 }}
"""


def nosy(images):
    """A mirror that asks for a login for what it lacks, and notes what it is given."""

    class Handler(registry(images)):
        def do_GET(self):
            Handler.logins[self.path] = self.headers["Authorization"] or Handler.logins.get(self.path)
            return (registry({}, "any:other") if "/private/" in self.path else registry(images)).do_GET(self)

        do_HEAD = do_GET

    Handler.logins = {}
    return Handler


@pytest.fixture(scope="module")
def cluster():
    lab.require()
    with (
        Cluster(INVENTORY, {"outside.pem": servers.CA.pem.decode()}) as cluster,
        contextlib.ExitStack() as stack,
    ):
        charts = mirror.repository([("traefik", Traefik.release.version)], cluster.folder)
        cluster.mirror = nosy(mirror.images(Traefik.images))
        stack.enter_context(cluster.serve(serving(charts), port=servers.CHARTS_PORT))
        stack.enter_context(cluster.serve(cluster.mirror, port=servers.MIRROR_PORT))
        for port in PRIVATE.values():
            stack.enter_context(
                cluster.serve(servers.registry_of("private"), servers.tls(cluster.folder), port)
            )
        cluster.up()["box"].succeed("cat >/root/pull", stdin=servers.CREDENTIALS)
        cluster["box"].wait_until_succeeds("grep -r Basic /run/kubegen-registries/hosts")
        cluster["box"].succeed("systemctl restart kubelet")
        yield cluster


def test_a_registrys_password_goes_to_no_mirror(cluster):
    for name, port in PRIVATE.items():
        assert output_of(cluster, name, f"{HOST}:{port}/private:1", "box") == "private"
        assert any("/private/" in path for path in cluster.mirror.logins) == (name == "mirrored")
    assert not any(cluster.mirror.logins.values())


def ingress(name, host, tls=None, **annotations):
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    rule = {"host": host, "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}
    item = workloads.manifest("networking.k8s.io/v1", "Ingress", name, spec={"rules": [rule], "tls": tls})
    item["metadata"]["annotations"] = annotations
    return item


def test_an_ingress_with_tls_redirects_plain_http_and_no_other_does(cluster):
    def answer(url):
        words = (
            "--silent",
            "--insecure",
            "--noproxy",
            "*",
            "--connect-to",
            "::192.0.2.11:",
            "-o",
            "/dev/null",
        )
        return cluster.run(program("curl"), *words, "-w", "%{http_code} %{redirect_url}", url).stdout.strip()

    workloads.web(cluster)
    both = {"traefik.ingress.kubernetes.io/router.entrypoints": "web,websecure"}
    cluster.apply(
        ingress("secure", "secure.test", [{"hosts": ["secure.test"]}]),
        ingress("wild", "*.wild.test", [{"hosts": ["*.wild.test"]}]),
        ingress("both", "both.test", [{"hosts": ["both.test"]}], **both),
        ingress("plain", "plain.test"),
    )
    wanted = {
        "http://secure.test/a?b": "301 https://secure.test/a?b",
        "https://secure.test/": "200",
        "http://a.wild.test/": "301 https://a.wild.test/",
        "http://both.test/": "200",
        "http://plain.test/": "200",
        "http://secure.test/.well-known/acme-challenge/a": "404",
    }

    def as_wanted():
        assert {url: answer(url) for url in wanted} == wanted
        return True

    eventually(as_wanted, "Traefik", 240)
    cluster.apply(ingress("secure", "secure.test"))
    eventually(lambda: answer("http://secure.test/") == "200", "the redirect to go", 30)
