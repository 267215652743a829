from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from kubegen.addons.base import HelmRelease, InK3s, Preset, opening
from kubegen.inventory.types.freeform import Json
from kubegen.support import tables
from kubegen.support.tables import Listener

if TYPE_CHECKING:
    from kubegen.cluster.model import Network, Node
    from kubegen.inventory.sections.spec import Spec


class Traefik(Preset):
    """An ingress controller on ports 80 and 443 of the nodes."""

    release: ClassVar = HelmRelease("traefik", "https://traefik.github.io/charts", "41.3.0", "traefik")
    in_k3s: ClassVar = InK3s(runs_unasked=False, takes_values=True)
    listeners: ClassVar = (tables.listener("http"), tables.listener("https"))

    def is_privileged(self) -> bool:
        return True

    def openings(self) -> Sequence[Listener]:
        usual, found = dict(zip(("web", "websecure"), self.listeners, strict=True)), list[Listener]()
        given = self.value("ports")
        for name in usual | (given if isinstance(given, dict) else {}):
            port = self.value(f"ports.{name}.hostPort")
            protocol = "udp" if self.value(f"ports.{name}.protocol") == "UDP" else "tcp"
            found += opening(f"traefik-{name}", protocol, port, "anywhere")
            found += [usual[name]] if port is None and name in usual else []
            if self.value(f"ports.{name}.http3.enabled"):
                found += opening(f"traefik-{name}-quic", "udp", port or tables.port("https"), "anywhere")
        return found

    def own_values(self, spec: Spec, network: Network, nodes: Sequence[Node]) -> Json:
        service = {"type": "ClusterIP"} | (
            {"ipFamilyPolicy": "PreferDualStack"} if network.families[1:] else {}
        )
        return {
            "deployment": {"kind": "DaemonSet"},
            "ports": {
                "web": {"hostPort": tables.port("http")},
                "websecure": {"hostPort": tables.port("https")},
            },
            "service": {"spec": service},
            # A second pod on the same node could not have the ports.
            "updateStrategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
        }
