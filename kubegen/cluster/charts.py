"""Collect the Helm releases of the user and of the presets."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from kubegen.cluster import presets
from kubegen.cluster.distribution import Distribution
from kubegen.cluster.model import Network, Node
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import Source, suggest
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.sections.workloads import Chart


def releases(inventory: Inventory, network: Network, nodes: Sequence[Node]) -> dict[str, Chart]:
    """Return all releases, each after those that it needs."""
    spec, source = inventory.spec, inventory.source
    charts: dict[str, Chart] = {}
    for preset in presets.enabled(spec).values():
        if not Distribution.of(spec).brings(preset):
            charts |= preset.charts(spec, network, nodes)
    for name, chart in sorted(spec.charts.items()):
        _check(source, name, chart)
        if charts.setdefault(name, chart) is not chart:
            message = "a preset installs this release"
            source.error(("charts", name), message, "Give its values under `addons`.")
    for name, chart in spec.charts.items():
        for needed in chart.needs:
            if needed not in charts and not source.lost("charts", needed):
                message = f"there is no chart {needed}"
                source.error(("charts", name, "needs"), message, suggest(needed, charts))
    graph = {name: sorted(chart.needs) for name, chart in charts.items()}
    try:
        order = TopologicalSorter(graph).static_order()
        return {name: _with_login(spec, name, charts[name]) for name in order if name in charts}
    except CycleError as error:
        circle = error.args[1]
        source.error(("charts", circle[0], "needs"), " needs ".join(circle[::-1]), "Break the circle.")
        return charts


def _check(source: Source, name: str, chart: Chart) -> None:
    here, reference = ("charts", name), (chart.chart or "").startswith("oci://")
    if source.lost(*here):
        return
    if len(name) > 53:
        source.error(here, "the name is too long for Helm", "Use at most 53 characters.")
    if chart.path:
        if chart.repository or chart.chart or chart.version:
            source.error(here, "a local chart has no `repository`, `chart` or `version`", "Remove them.")
        if chart.credentials_file or chart.ca:
            source.error(here, "a local chart needs no `credentialsFile` or `ca`", "Remove them.")
    elif bool(chart.repository) == reference:
        source.error(here, "the chart needs one source", "Give `repository`, an oci:// `chart`, or `path`.")
    elif not chart.version:
        source.error(here, "the chart is not pinned", "Add `version`.")


def _with_login(spec: Spec, name: str, chart: Chart) -> Chart:
    """Give a chart in an OCI registry the login that the inventory has for that registry's images."""
    reference, _ = chart.source(name)
    if not (reference.startswith("oci://") and (registry := spec.registries.get(reference.split("/")[2]))):
        return chart
    ca, credentials = chart.ca or registry.ca, chart.credentials_file or registry.credentials_file
    return chart.model_copy(update={"ca": ca, "credentials_file": credentials})
