"""Build the output's bytes. They depend on the inventory, its files and the lock, and on no key."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2

from kubegen.cluster import Cluster, Lock, Node
from kubegen.cluster.lock import UNKNOWN_MACHINE, LockedNetwork, State
from kubegen.inventory.types.addresses import IP
from kubegen.inventory.types.freeform import Json, pruned
from kubegen.pki import catalogue
from kubegen.render import inputs, line_ends, nix, opentofu, options
from kubegen.support import resources

SUFFIXES = (".nix", ".sh", ".py", ".toml")


@dataclass(frozen=True)
class Output:
    generated: dict[str, bytes]
    """These files are kubegen's, for as long as nobody edits them."""
    seeds: dict[str, bytes]
    """These are written when absent, and are the user's from then on."""
    lock: Lock
    rendered: dict[str, str]
    """Each node reports this as its fact RENDERED once it runs these files."""
    asked_for: dict[str, Json]
    """The inventory names these inputs, so a flake.nix that the user has taken over must have them too."""


@cache
def _templates() -> jinja2.Environment:
    """Send whatever a template prints through the serialiser, so that no value can become Nix code."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(resources.TEMPLATES),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        auto_reload=False,
        finalize=lambda value: nix.dumps(*value) if isinstance(value, _Indented) else nix.dumps(value),
    )
    environment.filters["at"] = _Indented
    return environment


class _Indented(NamedTuple):
    value: object
    indent: int


def fill(template: str, **values: object) -> bytes:
    return _templates().get_template(f"{template}.j2").render(values).encode()


def build(cluster: Cluster, previous: Lock | None, out: Path) -> Output:
    """Build all files. `out` only serves to make the paths of the user's modules relative."""
    shared = options.shared(cluster, out)
    lock = _lock(cluster, previous, shared)
    shared["cluster"]["serial"] = lock.state.serial
    shared, state = options.split(shared)
    # A control plane's system also has the state, and that of a member without a kubelet all addresses.
    addresses = _digest(_format_json([node.addresses for node in cluster.nodes]))
    beyond = {"control-plane": f"{lock.state.serial} {lock.state.digest}", "etcd": addresses}
    hosts = {node.name: _host_entry(cluster, node, out) for node in cluster.nodes}
    modules, rendered = _modules(), {}
    asked_for, source = inputs.asked_for(cluster), inputs.kubernetes_source(cluster)
    common = _digest(_format_json(shared), *modules.values(), *map(_format_json, asked_for.values()))
    shared["operations"] = {"rendered": {"cluster": common}}
    generated = {
        **modules,
        **opentofu.files(cluster),
        "hosts/cluster.nix": fill("values.nix", values=shared),
        "hosts/state.nix": fill("values.nix", values=state),
        "hosts/test.nix": fill("test.nix", values=_vm_test(cluster)),
        "hosts/default.nix": fill("hosts.nix", hosts=hosts, kubernetes=source),
    }
    for node in cluster.nodes:
        uses_pkgs = node.runs_kubelet and node.settings.kubelet.package
        values = options.host(cluster, node)
        hardware = fill("values.nix", values=options.machine(cluster, node)) if node.settings.machine else b""
        own = _digest(_format_json([values, hosts[node.name], beyond.get(node.role)]), hardware)
        values["operations"], rendered[node.name] = {"rendered": {"node": own}}, f"{common},{own}"
        generated[f"hosts/{node.name}/default.nix"] = fill("values.nix", values=values, uses_pkgs=uses_pkgs)
        if hardware:
            generated[f"hosts/{node.name}/machine.nix"] = hardware
    seeds = dict(line_ends.SEEDS)
    if cluster.spec.flake is None:
        needed = inputs.needed(cluster)
        declared = {pin.name: pin.declaration for pin in needed} | asked_for
        generated["flake.nix"] = fill("flake.nix", about=f"The {cluster.name} cluster", inputs=declared)
        seeds["flake.lock"] = inputs.flake_lock(needed)
        placeholder = fill("configuration.nix")
        beside_machine = fill("machine-configuration.nix", release=inputs.nixos_release(cluster))
        for node in cluster.nodes:
            seed = beside_machine if node.settings.machine else placeholder
            seeds[f"hosts/{node.name}/configuration.nix"] = seed
    return Output(generated, seeds, lock, rendered, asked_for)


def _format_json(values: object) -> bytes:
    """Format values for a digest. JSON is several times quicker to write than Nix text."""
    return json.dumps(values, default=str, sort_keys=True).encode()


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def _modules() -> dict[str, bytes]:
    """Return the NixOS modules, and the source of the node's program as one of their folders."""
    folders = {"modules": resources.MODULES, "modules/kubegen_node": resources.NODE_PROGRAM}
    return {
        f"{place}/{path.relative_to(folder)}": path.read_bytes()
        for place, folder in folders.items()
        for path in sorted(folder.rglob("*"))
        if path.suffix in SUFFIXES
    }


def _host_entry(cluster: Cluster, node: Node, out: Path) -> Json:
    settings = node.settings
    modules = (cluster.inventory.path(module).resolve() for module, _ in settings.nix_files())
    entry = {
        "role": nix.Path(node.name),
        "modules": [nix.Path(os.path.relpath(module, out.resolve() / "hosts")) for module in modules],
        "machine": nix.Path(f"{node.name}/machine.nix") if settings.machine else None,
        "impermanent": True if settings.persistence else None,
    }
    if cluster.spec.flake is None:
        entry |= {
            "configuration": nix.Path(f"{node.name}/configuration.nix"),
            "system": settings.system,
            "domain": settings.domain,
            "attribute": None if node.flake_attr == node.name else node.flake_attr,
        }
    return pruned(entry)


def _lock(cluster: Cluster, previous: Lock | None, shared: Json) -> Lock:
    digest = _digest(nix.dumps(options.in_cluster(shared)).encode())
    serial = previous.state.serial + (previous.state.digest != digest) if previous else 1
    return Lock(
        name=cluster.name,
        id=previous.id if previous else None,
        fingerprints=previous.fingerprints if previous else {},
        distribution=cluster.spec.distribution,
        kubernetes_version=str(cluster.version),
        etcd_version=str(cluster.etcd_version),
        network=LockedNetwork(**vars(cluster.network), cni=cluster.spec.cni),
        etcd_members={node.name: node.address for node in cluster.etcd_members},
        pod_ranges={node.name: node.pod_ranges for node in cluster.nodes if node.pod_ranges},
        released_pod_ranges=dict(cluster.released),
        founder=cluster.founder,
        started=cluster.started,
        removed=dict(cluster.removed),
        machines={node.name: node.machine for node in cluster.nodes if node.machine != UNKNOWN_MACHINE},
        state=State(serial=serial, digest=digest),
    )


def _vm_test(cluster: Cluster) -> Json:
    """Tell the flake's VM test which nodes to boot, and which names their certificates need."""
    plain = [node for node in cluster.nodes if node.role == "worker" and not node.runs_etcd]
    first_of_pool = {node.pool: node.name for node in reversed(plain)}
    skipped = {node.name for node in plain} - set(first_of_pool.values())
    api = catalogue.api_names(cluster)
    return {
        "catalogue": nix.Path(f"../modules/{cluster.distribution.catalogue}.toml"),
        "names": {"api": _format_names(api), "loopback": _format_names(catalogue.LOOPBACK)},
        "nodes": {node.name: _vm_node(cluster, node) for node in cluster.nodes if node.name not in skipped},
    }


def _vm_node(cluster: Cluster, node: Node) -> Json:
    # kube-proxy runs there even where Cilium replaces it.
    parts = cluster.parts(node).union(["kube-proxy"] if node.runs_kubelet else [])
    return {"parts": sorted(parts), "names": _format_names(catalogue.own_names(node))}


def _format_names(names: Iterable[str | IP]) -> list[str]:
    """Format subject names as OpenSSL reads them."""
    return sorted({f"{'DNS' if isinstance(name, str) else 'IP'}:{name}" for name in names})
