"""Hold the rules that Kubernetes' programs share: for gates, logging, TLS and leader election."""

import re

from kubegen.inventory.programs.reading import Reading, unknown
from kubegen.inventory.programs.rules import Below, Rule, check_values, gated, listed, when
from kubegen.inventory.programs.validators import between, like, one_of, positive
from kubegen.inventory.reader.source import KeyPath

_CURVES = one_of("23", "24", "25", "29", "4587", "4588", "4589")
SHARED_GATES = "<shared-gates>"
"""Under this name, a reading keeps the gates that the inventory sets for all programs."""


def gates(reading: Reading) -> None:
    """Check the feature gates. This must run first, since other rules ask which gates are on."""
    program, known = reading.program, reading.program.table["gates"]
    release = "etcd" if program.name == "etcd" else "Kubernetes"
    places: dict[str, KeyPath] = {}
    for name in (SHARED_GATES, "featureGates", "--feature-gates"):
        for at, value in reading.find(f"{name}.*"):
            if (gate := str(at[-1])) not in program.lacks_gates:
                places[gate], reading.gates[gate] = at, value
            elif name != SHARED_GATES:
                remedy = "Move it to `featureGates`, from where it reaches the programs that have it."
                reading.stop(at, f"{program} has no feature gate {gate}", remedy)
    emulates = reading.has("--emulated-version") or reading.has("--min-compatibility-version")
    for gate, value in reading.gates.items():
        if gate not in known:
            others = {other.version: other.table["gates"] for other in program.other_versions()}
            message = f"{release} {program.version} has no feature gate {gate}"
            reading.stop(places[gate], message, unknown(gate, known, others))
        elif known[gate]["locked"] and value != known[gate]["default"] and not emulates:
            message = f"in {release} {program.version}, {gate} is always {'off' if value else 'on'}"
            reading.stop(places[gate], message, "Remove it.")
    for gate in filter(reading.is_on, known) if places and not emulates else ():
        for needed in (other for other in known[gate]["needs"] if not reading.is_on(other)):
            at = places.get(needed) or places.get(gate) or next(iter(places.values()))
            remedy = f"Turn {needed} on, or {gate} off."
            reading.stop(at, f"{gate} is on, and needs the feature gate {needed}", remedy)


def logging(format_: str, modules: str, flush: str, alpha: str) -> list[Rule]:
    """Return the rules for logging, given the program's own names for these settings."""

    def modules_need_text(reading: Reading) -> None:
        if reading.has(modules) and reading.get(modules) and reading.get(format_) == "json":
            reading.stop(modules, "this works only with logs as text", f"Remove it, or {format_}.")

    return [
        check_values(format_, one_of("text", "json")),
        gated(format_, "LoggingBetaOptions", lambda value: value == "json"),
        gated(alpha, "LoggingAlphaOptions"),
        check_values(flush, positive),
        check_values(f"{modules}.filePattern", like(r"[^=,]+", "kubelet*")),
        modules_need_text,
    ]


LOGGING_FIELDS = logging(
    "logging.format", "logging.vmodule", "logging.flushFrequency", "logging.options.*.infoBufferSize"
)


def burst(name: str, rate: str) -> Rule:
    return when(lambda reading: (reading.get(rate) or 0) > 0, check_values(name, positive))


def _recent_versions(reading: Reading) -> list[str]:
    """Return the program's version, and then the three before it."""
    major, minor = reading.program.version.split(".")
    return [f"{major}.{int(minor) - back}" for back in range(4)]


def hidden_metrics(name: str) -> Rule:
    return lambda reading: check_values(name, one_of("", _recent_versions(reading)[1]))(reading)


def tls(ciphers: str, version: str, curves: str) -> list[Rule]:
    return [
        listed(ciphers, "ciphers", "cipher suite"),
        listed(version, "tlsVersions", "version of TLS", also=[""]),
        check_values(curves, lambda number: _CURVES(str(number))),
    ]


def leader_election(enabled: str, lease: str, renew: str, retry: str, lock: str) -> Rule:
    return when(
        lambda reading: reading.get(enabled),
        check_values(f"{lease} {renew} {retry}", positive),
        check_values(lock, one_of("leases")),
        Below(renew, lease),
        Below(retry, renew, factor=1.2),
    )


_ELECTION = ("lease-duration", "renew-deadline", "retry-period", "resource-lock")
LEADER_ELECTION_FLAGS = leader_election("--leader-elect", *(f"--leader-elect-{name}" for name in _ELECTION))


def _earlier_versions(reading: Reading) -> None:
    validate, names = one_of(*_recent_versions(reading)), "--emulated-version --min-compatibility-version"
    check_values(names, lambda value: validate(re.sub(r"^(kube=)?v?", "", value)))(reading)


def _uid_header(reading: Reading) -> None:
    if (headers := reading.get("--requestheader-uid-headers")) and "X-Remote-Uid" not in headers:
        reading.stop("--requestheader-uid-headers", "the usual header is missing", "Add X-Remote-Uid.")


_ALPHA_LOG_FLAGS = (
    "--log-text-split-stream --log-text-info-buffer-size --log-json-split-stream --log-json-info-buffer-size"
)
_HEADERS = "--requestheader-username-headers --requestheader-group-headers"
# The API server, the controller manager and the scheduler share these rules.
SERVER = [
    *logging("--logging-format", "--vmodule", "--log-flush-frequency", _ALPHA_LOG_FLAGS),
    *tls("--tls-cipher-suites", "--tls-min-version", "--tls-curve-preferences"),
    hidden_metrics("--show-hidden-metrics-for-version"),
    _earlier_versions,
    check_values("--secure-port", between(0, 65535)),
    check_values("--allow-metric-labels", like(r"\"?[\w:]+,\w+=.*", "metric,label=value")),
    _uid_header,
    check_values(_HEADERS, like(r"\s*\S.*", "X-Remote-User")),
]
