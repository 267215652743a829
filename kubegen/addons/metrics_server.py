from typing import ClassVar

from kubegen.addons.base import HelmRelease, InK3s, Preset


class MetricsServer(Preset):
    """For `kubectl top` and autoscaling."""

    # It needs no values. Unlike with kubeadm, it can verify the kubelets: the cluster's CA signs for them.
    release: ClassVar = HelmRelease(
        "metrics-server", "https://kubernetes-sigs.github.io/metrics-server/", "3.13.1", "kube-system"
    )
    in_k3s: ClassVar = InK3s(runs_unasked=True, takes_values=False)
