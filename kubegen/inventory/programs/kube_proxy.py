"""What stops kube-proxy."""

from ipaddress import ip_network

from kubegen.inventory.programs import common, grammar
from kubegen.inventory.programs.reading import Reading
from kubegen.inventory.programs.rules import (
    Below,
    Rule,
    between,
    each,
    needs,
    not_negative,
    one_of,
    positive,
    when,
)
from kubegen.inventory.types.values import Invalid, shown, whole_number

MODES = ("nftables", "iptables", "ipvs")


def _range(text: str) -> None:
    try:
        ip_network(text if "/" in text else "", strict=False)
    except ValueError:
        raise Invalid(f"{shown(text)} is not a range", "Write it like 192.0.2.0/24.") from None


def _listener(text: str) -> None:
    """An address, with or without a port."""
    host, colon, port = text.rpartition(":")
    if colon and (":" not in host or host.endswith("]")):
        whole_number(1, 65535)(port)
        text = host.strip("[]")
    grammar.address(text)


def _node_ports(reading: Reading) -> None:
    if reading.get("nodePortAddresses") != ["primary"]:
        each("nodePortAddresses", _range)(reading)


def _mode(mode: str) -> Rule:
    """The sections of the other modes are not read."""
    return when(
        lambda reading: (reading.written.get("mode", "nftables") or "iptables") == mode,
        each(f"{mode}.syncPeriod", positive),
        each(f"{mode}.minSyncPeriod {mode}.tcpTimeout {mode}.tcpFinTimeout {mode}.udpTimeout", not_negative),
        Below(f"{mode}.minSyncPeriod", f"{mode}.syncPeriod", or_equal=True),
        each(f"{mode}.masqueradeBit", between(0, 31)),
        each(f"{mode}.excludeCIDRs", _range),
    )


RULES: list[Rule] = [
    *common.LOGGING_FIELDS,
    common.hidden_metrics("showHiddenMetricsForVersion"),
    each("apiVersion", one_of("kubeproxy.config.k8s.io/v1alpha1")),
    each("kind", one_of("KubeProxyConfiguration")),
    each("mode", one_of(*MODES)),
    *map(_mode, MODES),
    each("iptables.masqueradeBit", between(0, 31)),
    each("configSyncPeriod", positive),
    each("conntrack.* clientConnection.burst", not_negative),
    each("oomScoreAdj", between(-1000, 1000)),
    each("bindAddress", grammar.address),
    each("healthzBindAddress metricsBindAddress", _listener),
    _node_ports,
    each("detectLocalMode", one_of("ClusterCIDR", "NodeCIDR", "BridgeInterface", "InterfaceNamePrefix")),
    needs("detectLocalMode", "detectLocal.bridgeInterface", lambda mode: mode == "BridgeInterface"),
    needs("detectLocalMode", "detectLocal.interfaceNamePrefix", lambda mode: mode == "InterfaceNamePrefix"),
]
