from collections.abc import Sequence

from kubegen.cluster.model import Network, Node
from kubegen.cluster.presets import HelmRelease, Preset
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.types.freeform import Json
from kubegen.inventory.types.section import key
from kubegen.inventory.types.values import Domain


class Dashboard(Preset):
    """Headlamp."""

    release = HelmRelease("headlamp", "https://kubernetes-sigs.github.io/headlamp/", "0.43.0", "headlamp")
    images = ("ghcr.io/headlamp-k8s/headlamp:v0.43.0",)

    host: Domain | None = key(None, "The name of its Ingress; none is made without one.")

    def needs(self) -> dict[str, str]:
        is_ours = self.value("ingress.enabled", True) and not self.value("ingress.ingressClassName")
        return {"host": "ingress"} if self.host and is_ours else {}

    def own_values(self, spec: Spec, network: Network, nodes: Sequence[Node]) -> Json:
        # People bring their own tokens, so the pod's account needs none of the chart's default cluster-admin.
        values: Json = {"clusterRoleBinding": {"create": False}}
        # The `restricted` level of pod security asks for these beyond the chart's own settings.
        values["securityContext"] = {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        if host := self.host:
            rule = {"host": host, "paths": [{"path": "/", "type": "Prefix"}]}
            values["ingress"] = {"enabled": True, "hosts": [rule], "tls": [{"hosts": [host]}]}
            if self.value("ingress.tls", True):
                # Whatever `tls` says, Traefik would also serve it on port 80, and take tokens in the clear.
                only_https = {"traefik.ingress.kubernetes.io/router.entrypoints": "websecure"}
                values["ingress"]["annotations"] = only_https
        return values
