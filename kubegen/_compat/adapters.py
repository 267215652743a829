"""Released functions, classes and constants whose work is now done in another way."""

from collections.abc import Mapping
from pathlib import Path

import click

from kubegen import addons, distributions, providers
from kubegen.cluster import Cluster, Node
from kubegen.errors import KubegenError
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.types.addresses import Interface
from kubegen.operate.operation import Operation
from kubegen.pki import catalogue
from kubegen.pki.store import authority
from kubegen.project import Project
from kubegen.providers.digitalocean.keys import DigitalOcean
from kubegen.providers.digitalocean.provider import DigitalOceanDns
from kubegen.providers.openstack.keys import OpenStack
from kubegen.providers.tofu import File
from kubegen.remote.probe import Machine
from kubegen.render import opentofu
from kubegen.support import ownership

PRESETS = {each.release.name: each.release[1:] for each in addons.PRESETS.values()}
PROVIDER_KEYS = {name: tuple(each.machine.spellings()) for name, each in providers.MACHINES.items()}
REQUIRED_KEYS = {name: each.machine.required for name, each in providers.MACHINES.items()}
CAS, K3S_CAS = catalogue.UPSTREAM.cas, catalogue.of("k3s").cas
K3S_SNAPSHOTS = "Use `k3s etcd-snapshot save` and `k3s server --cluster-reset` on a server."
K3S_TOKENS = {name: form.split(":")[2] for name, form in catalogue.of("k3s").tokens.items()}
(_PROXY,) = catalogue.UPSTREAM.entries("leaves", frozenset({"kube-proxy"}))
KUBE_PROXY = catalogue.Leaf(_PROXY["path"], _PROXY["ca"], _PROXY["name"])


def _distribution(k3s: bool) -> str:
    return "k3s" if k3s else "kubernetes"


class Authority(authority.Authority):
    def __init__(self, files: Mapping[str, bytes], k3s: bool | str = False, *, distribution: str = ""):
        """Its own methods pass the distribution's name: in the second place, or by keyword."""
        super().__init__(files, distribution or (k3s if isinstance(k3s, str) else _distribution(k3s)))


def is_k3s(owner: Spec | authority.Authority) -> bool:
    return owner.distribution == "k3s"


def operation_k3s(operation: Operation) -> bool:
    return is_k3s(operation.cluster.spec)


def refuse_k3s(cluster: Cluster, reason: str) -> None:
    if refusal := cluster.spec.distro.refusal(cluster, "etcd defragment"):
        raise KubegenError(refusal.problems[0].message, reason)


def complaints(self: Machine, *, k3s: bool) -> list[str]:
    return self.problems(distributions.named(_distribution(k3s)))


def openstack(cluster: Cluster) -> OpenStack | None:
    return getattr(cluster.spec.provider, "openstack", None)


def interfaces(cluster: Cluster, node: Node) -> list[Interface]:
    return cluster.provider.interfaces(node)


def dns_file(cluster: Cluster, zone: DigitalOcean) -> File:
    assert cluster.spec.api_server.endpoint
    host = str(cluster.spec.api_server.endpoint.host)
    return DigitalOceanDns(zone).resources(host, opentofu.dns_records(cluster))


def emit_secret(project: Project, secret: bytes, file: Path) -> None:
    if str(file) == "-":
        return click.echo(secret, nl=False)
    project.refuse_inside(file, "the file")
    return ownership.emit(file, secret, lambda _: True, "Choose another name.")
