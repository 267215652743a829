"""A lab whose nodes are what kubegen makes of an inventory."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import yaml

from tests.toolbox import go, nix

from . import evaluate
from .evaluate import System
from .lab import Lab
from .node import Node
from .waiting import eventually


def in_parallel(action: Callable[[Node], object], nodes: Iterable[Node]) -> list:
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(action, nodes))


class Cluster(Lab):
    """Renders the inventory, and has a powered-off node for each host. `files` go beside the inventory."""

    def __init__(self, inventory: str, files: dict[str, str] | None = None):
        super().__init__()
        self.inventory = yaml.safe_load(inventory)
        self.flake = self.folder / "flake"
        self.kubeconfig = self.folder / "admin.kubeconfig"
        self.environment = nix.environment() | {
            "PYTHONPATH": f"{nix.PROJECT}:{nix.PROJECT}/node",
            "XDG_DATA_HOME": str(self.folder / "data"),
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.folder / "kubectl-cache"),
        }
        self.first_start: dict[str, tuple[list[str], str]] = {}
        """Each node's failed units and journal, as `up` left them."""
        self.flake.mkdir()
        for name, text in (files or {}).items():
            (self.flake / name).parent.mkdir(parents=True, exist_ok=True)
            (self.flake / name).write_text(text)
        try:
            self.render()
            self.kubegen("kubeconfig", "--output", self.kubeconfig)
        except BaseException:
            self.close()
            raise

    def __getitem__(self, name: str) -> Node:
        return self.nodes[name]

    def running(self, component: str) -> list[Node]:
        """The nodes whose role includes `etcd`, `kube-apiserver` or `kubelet`."""
        return [node for node in self.nodes.values() if component in node.system.facts["runs"]]

    # What an operator does

    def kubegen(self, *args: str | Path, **options) -> subprocess.CompletedProcess[str]:
        options = {"cwd": self.flake, "env": self.environment} | options
        return self.run(sys.executable, "-m", "kubegen", *args, **options)

    def render(self, *flags: str) -> None:
        """Render `self.inventory`, which a test may have edited. New hosts become nodes; none is switched."""
        (self.flake / "cluster.yaml").write_text(yaml.safe_dump(self.inventory, sort_keys=False))
        self.kubegen("render", *flags)
        hosts = sorted(path.parent.name for path in self.flake.glob("hosts/*/default.nix"))
        for name, system in self.evaluate(name for name in hosts if name not in self.nodes).items():
            self.add(name, system)

    def evaluate(self, names: Iterable[str]) -> dict[str, System]:
        return evaluate.hosts(self.flake, names)

    def add_module(self, node: Node, name: str, text: str) -> None:
        """Gives a node one more Nix file in the inventory, beside those that it has."""
        (self.flake / name).write_text(text)
        settings = self.inventory["nodes"][node.name]
        inherited = self.inventory.get("defaults", {}).get("modules", [])
        settings["modules"] = [*settings.get("modules", inherited), name]

    def deliver_keys(self, node: Node) -> None:
        exported = self.folder / "exported" / node.name
        self.kubegen("keys", "export", node.name, "--to", exported)
        node.copy_from_host(exported, node.system.facts["keyDir"])

    def join(self, *nodes: Node) -> None:
        """Boot bare machines, give them their keys and switch them, all at once."""

        def join(node: Node) -> None:
            node.start(bare=True)
            self.deliver_keys(node)
            node.switch()

        in_parallel(join, nodes)

    def switch(self, *nodes: Node) -> dict[str, str]:
        """Render, then switch these nodes one by one. Returns what each switch did to units."""
        self.render()
        systems = self.evaluate(node.name for node in nodes)
        return {node.name: node.switch(systems[node.name]) for node in nodes}

    def up(self, late: Collection[str] = ()) -> Self:
        """Join every node, the `late` ones a minute after the rest; bootstrap; wait until all is ready."""
        minute_later = time.monotonic() + 60
        self.join(*(node for name, node in self.nodes.items() if name not in late))
        members = self.running("etcd")
        if early := [node for node in members if node.running]:
            early[-1].succeed("kubegen-etcd bootstrap")
        if late:
            time.sleep(max(0, minute_later - time.monotonic()))
            self.join(*(self[name] for name in late))
        if not early:
            members[-1].succeed("kubegen-etcd bootstrap")
        self.wait_until_ready()
        for name, node in self.nodes.items():
            self.first_start[name] = node.failed_units(), node.succeed("journalctl --boot")
        return self

    # What an operator sees

    def kubectl(self, *args: str, stdin: str = "", check: bool = True) -> str:
        """As the admin, from the outside."""
        command = (go.KUBERNETES.program("kubectl"), *args)
        return self.run(*command, input=stdin, env=self.environment, check=check, timeout=120).stdout

    def get(self, *args: str) -> dict:
        return json.loads(self.kubectl("get", "--output=json", "--request-timeout=10s", *args))

    def apply(self, *objects: dict) -> None:
        items = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("apply", "--server-side", "--filename=-", stdin=json.dumps(items))

    def voters(self) -> dict[str, int]:
        """The id of each voting etcd member, by its name."""
        member = next(node for node in self.running("etcd") if node.running)
        members = json.loads(member.succeed("kubegen-etcd ctl member list --write-out=json"))["members"]
        return {each["name"]: each["ID"] for each in members if "name" in each and not each.get("isLearner")}

    def wait_until_ready(self, timeout: float = 300) -> None:
        """Every member votes, every API server and kubelet answers, every Node is Ready, and DNS has pods."""

        def ready() -> bool:
            assert set(self.voters()) == {node.name for node in self.running("etcd")}
            for node in self.running("kube-apiserver"):
                node.succeed("kubegen-kubectl get --request-timeout=5s --raw=/readyz")
            found = {item["metadata"]["name"]: conditions(item) for item in self.get("nodes")["items"]}
            for node in self.running("kubelet"):
                assert found.get(node.name, {}).get("Ready") == "True", f"{node.name} is not Ready"
                self.kubectl("get", "--request-timeout=5s", f"--raw=/api/v1/nodes/{node.name}/proxy/healthz")
            dns = self.get("--namespace=kube-system", "deployment/coredns")
            return dns["status"].get("availableReplicas") == dns["spec"]["replicas"]

        eventually(ready, "the cluster to be ready", timeout, interval=2)


def conditions(item: dict) -> dict[str, str]:
    return {condition["type"]: condition["status"] for condition in item["status"].get("conditions", ())}
