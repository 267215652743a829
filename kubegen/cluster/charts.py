"""The Helm releases: the user's own, and the presets."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from kubegen.addons.base import Preset
from kubegen.cluster.model import Network, Node
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import Source, suggest
from kubegen.inventory.sections.workloads import Chart
from kubegen.inventory.types.freeform import Json
from kubegen.inventory.types.section import merge


def releases(inventory: Inventory, network: Network, nodes: Sequence[Node]) -> dict[str, Chart]:
    """Each comes after those that it needs."""
    spec, source = inventory.spec, inventory.source
    charts = {
        preset.release.name: _chart(preset, preset.own_values(spec, network, nodes))
        for preset in spec.addons.presets().values()
        if preset.is_on(spec) and not spec.distro.brings(preset)
    }
    for name, chart in sorted(spec.charts.items()):
        _check(source, name, chart)
        if charts.setdefault(name, chart) is not chart:
            source.error(
                ("charts", name), "a preset installs this release", "Give its values under `addons`."
            )
    for name, chart in spec.charts.items():
        for needed in chart.needs:
            if needed not in charts and not source.lost("charts", needed):
                source.error(
                    ("charts", name, "needs"), f"there is no chart {needed}", suggest(needed, charts)
                )
    try:
        order = TopologicalSorter(
            {name: sorted(chart.needs) for name, chart in charts.items()}
        ).static_order()
        return {name: charts[name] for name in order if name in charts}
    except CycleError as error:
        circle = error.args[1]
        source.error(("charts", circle[0], "needs"), f"{' needs '.join(circle[::-1])}", "Break the circle.")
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
    elif bool(chart.repository) == reference:
        source.error(here, "the chart needs one source", "Give `repository`, an oci:// `chart`, or `path`.")
    elif not chart.version:
        source.error(here, "the chart is not pinned", "Add `version`.")


def _chart(preset: Preset, values: Json) -> Chart:
    _, repository, version, namespace = preset.release
    fields = {"repository": repository, "version": preset.version or version, "namespace": namespace}
    return Chart.model_construct(None, **fields, values=merge(values, preset.values))
