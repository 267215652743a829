from collections.abc import Sequence

from kubegen.cluster.presets import HelmRelease, InK3s, Preset, opening
from kubegen.inventory.loading import Inventory
from kubegen.support import tables
from kubegen.support.tables import Listener


class MetricsServer(Preset):
    """For `kubectl top` and autoscaling."""

    # It needs no values. Unlike with kubeadm, it can verify the kubelets: the cluster's CA signs for them.
    release = HelmRelease(
        "metrics-server", "https://kubernetes-sigs.github.io/metrics-server/", "3.13.1", "kube-system"
    )
    images = ("registry.k8s.io/metrics-server/metrics-server:v0.8.1",)
    in_k3s = InK3s(runs_unasked=True, takes_values=False)

    def check(self, inventory: Inventory) -> None:
        kubelets = tables.port("kubelet")
        if self.enable and self.is_privileged() and self.value("containerPort", kubelets) == kubelets:
            at = ("addons", "metricsServer", "values", "hostNetwork")
            message = f"the kubelet and metrics-server would both listen on port {kubelets}"
            inventory.source.error(at, message, "Set `containerPort` too, to 4443 say.")

    def openings(self) -> Sequence[Listener]:
        port = self.value("hostNetwork.enabled") and self.value("containerPort")
        return opening("metrics", "tcp", port, "control-planes")

    def is_privileged(self) -> bool:
        return bool(self.value("hostNetwork.enabled"))
