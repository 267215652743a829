"""List what stops kube-proxy."""

from ipaddress import ip_network

from kubegen.inventory.programs import common, grammar
from kubegen.inventory.programs.reading import Reading
from kubegen.inventory.programs.rules import Below, Rule, check_values, needs, when
from kubegen.inventory.programs.validators import between, not_negative, one_of, positive
from kubegen.inventory.types.values import Invalid, shown, whole_number

MODES = ("nftables", "iptables", "ipvs")
_PERIODS = ("minSyncPeriod", "tcpTimeout", "tcpFinTimeout", "udpTimeout")
_DETECTIONS = one_of("ClusterCIDR", "NodeCIDR", "BridgeInterface", "InterfaceNamePrefix")


def _range(text: str) -> None:
    try:
        ip_network(text if "/" in text else "", strict=False)
    except ValueError:
        raise Invalid(f"{shown(text)} is not a range", "Write it like 192.0.2.0/24.") from None


def _listener(text: str) -> None:
    """Validate an address, with or without a port."""
    host, colon, port = text.rpartition(":")
    if colon and (":" not in host or host.endswith("]")):
        whole_number(1, 65535)(port)
        text = host.strip("[]")
    grammar.address(text)


def _node_ports(reading: Reading) -> None:
    if reading.get("nodePortAddresses") != ["primary"]:
        check_values("nodePortAddresses", _range)(reading)


def _mode(mode: str) -> Rule:
    """Check a mode's section only if that mode is chosen, since kube-proxy reads no other."""
    return when(
        lambda reading: (reading.written.get("mode", "nftables") or "iptables") == mode,
        check_values(f"{mode}.syncPeriod", positive),
        check_values(" ".join(f"{mode}.{name}" for name in _PERIODS), not_negative),
        Below(f"{mode}.minSyncPeriod", f"{mode}.syncPeriod", or_equal=True),
        check_values(f"{mode}.masqueradeBit", between(0, 31)),
        check_values(f"{mode}.excludeCIDRs", _range),
    )


RULES: list[Rule] = [
    *common.LOGGING_FIELDS,
    common.hidden_metrics("showHiddenMetricsForVersion"),
    check_values("apiVersion", one_of("kubeproxy.config.k8s.io/v1alpha1")),
    check_values("kind", one_of("KubeProxyConfiguration")),
    check_values("mode", one_of(*MODES)),
    *map(_mode, MODES),
    check_values("iptables.masqueradeBit", between(0, 31)),
    check_values("configSyncPeriod", positive),
    check_values("conntrack.* clientConnection.burst", not_negative),
    check_values("oomScoreAdj", between(-1000, 1000)),
    check_values("bindAddress", grammar.address),
    check_values("healthzBindAddress metricsBindAddress", _listener),
    _node_ports,
    check_values("detectLocalMode", _DETECTIONS),
    needs("detectLocalMode", "detectLocal.bridgeInterface", lambda mode: mode == "BridgeInterface"),
    needs("detectLocalMode", "detectLocal.interfaceNamePrefix", lambda mode: mode == "InterfaceNamePrefix"),
]
