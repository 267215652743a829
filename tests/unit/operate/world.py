"""Clusters in any state, as a probe would report them."""

from dataclasses import replace

from kubegen.deploy import DeployOptions, ordering
from kubegen.deploy.actions import Drain
from kubegen.deploy.steps import Planner
from kubegen.nix.preview import Login, Preview
from kubegen.operation.context import Operation, select
from kubegen.operation.kubectl import NodeObject
from kubegen.operation.probe import Machine
from kubegen.pki import deliveries
from kubegen.project import Project
from kubegen_node.changes import Change
from kubegen_node.etcd.client import Member, Status
from kubegen_node.trial.rules import TrialOptions
from tests.site import described

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIFirstKeyFirstKeyFirstKey"
LOGIN = Login(sshd=True, ports=[22], permitted=True, sudo=True, keys=KEY, home=True)


class World:
    """Starts out healthy, with cp1 as the leader."""

    def __init__(self, site, planes=3, workers=1, top=""):
        nodes = [f"cp{n}: {{ role: control-plane, address: 192.0.2.{n} }}" for n in range(1, planes + 1)]
        nodes += [f"w{n:02}: {{ address: 192.0.2.{100 + n} }}" for n in range(1, workers + 1)]
        site.write(described(f"kubernetesVersion: '1.35'\n{top}", *nodes)).render()
        self.keyring = Project.open(site.folder, keys=site.store).keys()
        self.cluster = self.keyring.cluster
        self.voters = [node.name for node in self.cluster.etcd_members]
        self.machines = {node.name: self._healthy(node) for node in self.cluster.nodes}
        self.objects = {name: NodeObject(ready=True, version="v1.35.1") for name in self.machines}

    def _healthy(self, node):
        votes = node.runs_etcd and not self.cluster.distribution.embeds_etcd
        return Machine(
            node,
            facts=self.facts(node.name),
            cas={"kubernetes-ca": self.keyring.authority.cas["kubernetes-ca"].pem},
            keys=deliveries.digests(self.keyring.node_files(node)),
            has_data=node.runs_etcd,
            was_member=votes,
            api_ready=node.is_control_plane,
            etcd=Status("c1", node.name, "3.6.0", 1, 1, node.name == "cp1", ()) if votes else None,
            runs_sshd=True,
            ssh_port=22,
            declared_keys=KEY,
        )

    def facts(self, name, version="1.35"):
        members = ",".join(node.name for node in self.cluster.etcd_members)
        return {
            "NODE": name,
            "CLUSTER": "demo",
            "KUBERNETES": version,
            "KUBELET": version,
            "MEMBERS": members,
        }

    def change(self, name, **changes):
        self.machines[name] = replace(self.machines[name], **changes)

    def runs(self, name, version):
        self.change(name, facts=self.facts(name, version))

    def down(self, *names):
        for name in names:
            self.change(name, etcd=None, api_ready=False)

    def blank(self, *names):
        for name in names or list(self.machines):
            self.machines[name] = Machine(self.cluster.node(name))
            self.objects.pop(name)
            self.voters = [voter for voter in self.voters if voter != name]

    @property
    def operation(self):
        members = tuple(Member(name, name, (), False) for name in self.voters)
        stands = sum(bool(self.machines[name].etcd) for name in self.voters) > len(members) // 2
        asked = {name for name in self.voters if stands and self.machines[name].etcd}
        seen = {
            name: replace(m, members=members if name in asked else ()) for name, m in self.machines.items()
        }
        return Operation(self.keyring, seen)

    def preview(self, name, version="1.35"):
        return Preview(self.facts(name, version), False, LOGIN)

    def plan(self, *names, switch=True, unit="new", **options):
        operation = self.operation
        planner = Planner(operation, self.objects, DeployOptions(**options))
        restarts = ("etcd.service", "k3s.service") if unit == "new" else ()

        def step(node):
            files, change = (
                self.keyring.node_files(node),
                Change("next", self.facts(node.name), restarts=restarts),
            )
            return (
                planner.switching(node, files, change, TrialOptions("next"), "kubegen-node")
                if switch
                else planner.pushing(node, files)
            )

        steps = list(map(step, select(self.cluster, names)))
        return ordering.stages(operation, steps, DeployOptions(**options))


def order(stages):
    return [" ".join(step.node.name for step in stage.steps) for stage in stages]


def gates(stages):
    return [" ".join(node.name for node in stage.gate) for stage in stages]


def drained(stages):
    steps = (step for stage in stages for step in stage.steps)
    return [step.node.name for step in steps if any(isinstance(action, Drain) for action in step.actions)]
