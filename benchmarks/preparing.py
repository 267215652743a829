"""Each command that comes before a cluster runs, once."""

import json
import shutil
import uuid
from collections.abc import Iterator
from ipaddress import ip_address
from pathlib import Path

import yaml

from benchmarks.measuring import KUBEGEN, Cost, new_site, timed
from tests.toolbox import program

EXAMPLES = Path(__file__).parents[1] / "examples"
GIT = ("git", "-c", "user.name=bench", "-c", "user.email=bench@example.org")


def costs(parent: Path, nodes: int) -> Iterator[tuple[str, Cost]]:
    site = new_site(parent, nodes)
    for words in ("completion bash", "schema", "init ../new"):
        yield words.split()[0], timed((*KUBEGEN, *words.split()), site)
    yield "import", _imported(site, yaml.safe_load((site / "cluster.yaml").read_text())["nodes"])
    yield "keys import", _keys_imported(site)
    yield "merge", _merged(site)
    yield "sync", _synced(new_site(parent, 0), nodes)


def _imported(site: Path, nodes: dict[str, dict[str, str]]) -> Cost:
    hosts = {name: {"ip": node["address"]} for name, node in nodes.items()}
    planes = {"hosts": dict.fromkeys(["n0", "n1", "n2"])}
    groups = {"kube_control_plane": planes, "etcd": planes, "kube_node": {"hosts": dict.fromkeys(hosts)}}
    everything = {"hosts": hosts, "children": groups, "vars": {"kube_pods_subnet": "10.128.0.0/10"}}
    (site / "../hosts.yaml").write_text(json.dumps({"all": everything}))
    return timed((*KUBEGEN, "import", "../hosts.yaml", "--to", "../imported"), site)


def _keys_imported(site: Path) -> Cost:
    version, folder = {"apiVersion": "kubeadm.k8s.io/v1beta4"}, str(site.parent / "pki")
    own = {
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": "172.16.0.1"},
        "nodeRegistration": {"name": "n0", "criSocket": "unix:///none"},
    }
    shared = {"kind": "ClusterConfiguration", "kubernetesVersion": "v1.34.0", "certificatesDir": folder}
    (site / "../kubeadm.yaml").write_text(yaml.safe_dump_all([version | own, version | shared]))
    timed((program("kubeadm"), "init", "phase", "certs", "all", "--config=../kubeadm.yaml"), site)
    return timed((*KUBEGEN, "keys", "import", folder), site)


def _merged(site: Path) -> Cost:
    """Each of two branches has added a worker, and given it the same pod range."""
    file = site / "cluster.yaml"
    base = file.read_text()
    added = {name: f"  {name}: {{address: 172.17.0.{n}}}\n" for n, name in enumerate(("ours", "theirs"), 1)}
    for words in ("init -b base", "add .", "commit -m base"):
        timed((*GIT, *words.split()), site)
    for name, line in added.items():
        timed((*GIT, "switch", "-c", name, "base"), site)
        file.write_text(base + line)
        for command in ((*KUBEGEN, "render", "--no-keys"), (*GIT, "add", "."), (*GIT, "commit", "-m", name)):
            timed(command, site)
    timed((*GIT, "merge", "ours"), site, expected=1)
    file.write_text(base + "".join(added.values()))
    return timed((*KUBEGEN, "merge", "--keep", "ours"), site)


def _synced(site: Path, nodes: int) -> Cost:
    inventory = yaml.safe_load((EXAMPLES / "k3s-openstack.yaml").read_text())
    inventory["provider"]["openstack"]["subnet"] = "172.16.0.0/20"
    inventory["network"] = {"pods": "10.128.0.0/9"}
    inventory["nodes"]["server"]["address"] = str(first := ip_address("172.16.0.10"))
    inventory["pools"]["worker"] = {"count": nodes - 1, "firstAddress": str(first + 1)}
    (site / "cluster.yaml").write_text(yaml.safe_dump(inventory))
    shutil.copy(EXAMPLES / "operator.pub", site)
    timed((*KUBEGEN, "render"), site)
    made = {
        host.name: {
            "publicAddresses": ["203.0.113.7"] * (host.name == "server"),
            "volumeId": str(uuid.uuid4()),
        }
        for host in site.glob("hosts/*/")
    }
    outputs = {"kubegen": {"value": {"cluster": inventory["name"], "machines": made}}}
    (site / "../outputs.json").write_text(json.dumps(outputs))
    return timed((*KUBEGEN, "sync", "--from", "../outputs.json"), site)
