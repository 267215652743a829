"""List what a site without the internet must mirror. Real Helm tells what a chart's pods run."""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from kubegen.cluster import Cluster
from kubegen.errors import KubegenError, Problem
from kubegen.inventory.sections.workloads import Chart
from kubegen.support import process

_LISTS = ("containers", "initContainers", "ephemeralContainers")
_HELM_SECONDS = 120


@dataclass(frozen=True)
class Wanted:
    images: list[str]
    charts: list[dict[str, str]]
    unknown: list[Problem]
    """These may hide more images. Each is a warning, unless Helm has failed."""


def to_mirror(cluster: Cluster) -> Wanted:
    spec, attached = cluster.spec, cluster.inventory.attachments
    images = {*cluster.distribution.images(spec), *_named_in(list(attached.manifests.values()))}
    unknown = list(cluster.distribution.unlisted_images())
    known = {preset.release.name: preset.known_images() for preset in cluster.presets}
    for name, chart in ((name, chart) for name, chart in cluster.charts.items() if not chart.crds_only):
        try:
            images.update(known.get(name) or _named_in(_rendered(cluster, name, chart)))
        except KubegenError as error:
            message = f"cannot tell the images of the chart {name}: {error.message}"
            unknown.append(Problem(message, error.problems[0].remedy))
    secret = [*attached.host_manifests.values(), *(chart.values_file for chart in cluster.charts.values())]
    written = {path: file for file, path in attached.decrypted_paths.items()}
    unknown += (
        Problem(f"{written.get(file, file)} is a secret file, and may name more images", warning=True)
        for file in filter(None, secret)
    )
    charts = [
        {"chart": chart.chart or name, "repository": chart.repository or "", "version": chart.version or ""}
        for name, chart in cluster.charts.items()
        if not chart.path
    ]
    return Wanted(sorted(set(map(in_full, images))), charts, unknown)


def in_full(image: str) -> str:
    """Add the registry and the tag that a container runtime would assume."""
    first, slash, _ = image.partition("/")
    if not (slash and ("." in first or ":" in first or first == "localhost")):
        image = f"docker.io/{image}"
    if image.startswith("docker.io/") and image.count("/") == 1:
        image = image.replace("/", "/library/")
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"


def _rendered(cluster: Cluster, name: str, chart: Chart) -> list[object]:
    reference, repository = chart.source(name)
    with tempfile.TemporaryDirectory() as folder:
        options = {"namespace": chart.namespace, "repo": repository, "version": chart.version, "values": "-"}
        if chart.ca:
            options["ca-file"] = f"{folder}/ca.pem"
            Path(folder, "ca.pem").write_text(cluster.inventory.attachments.certificates[chart.ca])
        command = ["helm", "template", "--skip-tests", f"--kube-version={cluster.version}.0"]
        command += (f"--{option}={value}" for option, value in options.items() if value)
        source = cluster.inventory.path(chart.path).absolute() if chart.path else reference
        values = json.dumps(chart.values, ensure_ascii=False).encode()
        output = process.run([*command, name, source], stdin=values, timeout=_HELM_SECONDS).stdout
    try:
        return list(yaml.load_all(output, yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise KubegenError(f"Helm's output is not YAML: {error}") from None


def _named_in(data: object) -> Iterator[str]:
    """Yield the images of the containers in any kind of object, and of volumes that are images."""
    if isinstance(data, list):
        for item in data:
            yield from _named_in(item)
    elif isinstance(data, dict):
        listed = (item for key in _LISTS if isinstance(data.get(key), list) for item in data[key])
        for holder in (*listed, data.get("image")):
            match holder:
                case {"image": str(image)} | {"reference": str(image)} if image:
                    yield image
        yield from _named_in(list(data.values()))
