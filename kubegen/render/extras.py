"""Builds the option values for what runs in and beside the cluster."""

import os
from collections.abc import Mapping
from pathlib import Path

from kubegen.cluster import Cluster
from kubegen.cluster.values import Verbatim, pruned
from kubegen.inventory.attachments import Attachments
from kubegen.inventory.sections.services import Registry
from kubegen.inventory.sections.workloads import Chart
from kubegen.inventory.types.freeform import Json
from kubegen.render import nix


def shared(cluster: Cluster, out: Path) -> Json:
    spec, attached, tailscale = cluster.spec, cluster.inventory.attachments, cluster.spec.tailscale
    objects = {name: [Verbatim(item) for item in items] for name, items in attached.manifests.items()}
    objects["kubegen-namespaces"] = _privileged(cluster, objects)
    for preset in cluster.presets:
        if own := preset.objects(cluster.nodes):
            objects[f"kubegen-{preset.release.name}"] = list(map(Verbatim, own))
    return {
        "manifests": {
            "objects": objects,
            **{key: value for preset in cluster.presets for key, value in preset.agent_options(spec).items()},
            "hostFiles": dict(attached.host_manifests),
            "charts": {name: _chart(cluster, name, chart, out) for name, chart in cluster.charts.items()},
        },
        "local-storage": _local_storage(cluster),
        "oidc": _oidc(cluster),
        "kubelet-bootstrap": spec.keys.kubelets == "bootstrap"
        and {"enable": True, "days": spec.keys.leaf_days},
        "registries": Verbatim({host: _registry(attached, entry) for host, entry in spec.registries.items()}),
        "tailscale": tailscale
        and tailscale.given() | {"authKeyFile": attached.on_node(tailscale.auth_key_file)},
    }


def _registry(attached: Attachments, registry: Registry) -> Json:
    return pruned({"mirrors": registry.mirrors, **_login(attached, registry)})


def _login(attached: Attachments, place: Registry | Chart) -> Json:
    ca = attached.certificates.get(place.ca or "")
    return {"ca": ca, "credentialsFile": attached.on_node(place.credentials_file)}


def _privileged(cluster: Cluster, objects: Mapping[str, list[Verbatim]]) -> list[Verbatim]:
    """Return the Namespaces that need the label. One that is among the user's `objects` gets it there."""
    distribution, label = cluster.distribution, {"pod-security.kubernetes.io/enforce": "privileged"}
    own = (preset for preset in cluster.presets if preset.is_privileged() and not distribution.brings(preset))
    names = {preset.release.namespace for preset in own} | distribution.privileged_namespaces()
    namespaces = (item for items in objects.values() for item in items if item["kind"] == "Namespace")
    theirs = [item for item in namespaces if item["metadata"]["name"] in names]
    for item in theirs:
        item["metadata"] = item["metadata"] | {"labels": label | (item["metadata"].get("labels") or {})}
    return [
        Verbatim(apiVersion="v1", kind="Namespace", metadata={"name": name, "labels": label})
        for name in sorted(names - {item["metadata"]["name"] for item in theirs})
    ]


def _chart(cluster: Cluster, name: str, chart: Chart, out: Path) -> Json:
    attached = cluster.inventory.attachments
    reference, repository = chart.source(name)
    source: Json = {"chart": reference, "repository": repository, "version": chart.version}
    if chart.path:
        relative = os.path.relpath(cluster.inventory.path(chart.path).resolve(), out.resolve() / "hosts")
        source = {"path": nix.Path(relative), "digest": attached.chart_digests[name]}
    return source | {
        "namespace": chart.namespace,
        "values": Verbatim(chart.values),
        "valuesFile": attached.on_node(chart.values_file),
        **_login(attached, chart),
        "needs": chart.needs,
        "once": chart.once or None,
        "crdsOnly": chart.crds_only or None,
        "timeout": max(round(chart.timeout), 1) if "timeout" in chart.model_fields_set else None,
    }


def _local_storage(cluster: Cluster) -> Verbatim | None:
    storage = cluster.spec.addons.local_storage
    given = {name: getattr(storage, name) for name in ("path", "default") if name in storage.model_fields_set}
    return Verbatim(enable=True, **given) if storage.enable else None


def _oidc(cluster: Cluster) -> Json | None:
    if (oidc := cluster.spec.api_server.oidc) is None:
        return None
    ca = cluster.inventory.attachments.certificates.get(oidc.ca or "")
    return oidc.given() | {"ca": ca, "scopes": None}  # Only kubelogin needs the scopes.
