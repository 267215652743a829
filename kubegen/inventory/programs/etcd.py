"""List what stops etcd."""

import json
from urllib.parse import urlsplit

from kubegen.inventory.programs import grammar
from kubegen.inventory.programs.reading import Reading
from kubegen.inventory.programs.rules import Below, Rule, check_values, listed, needs, when
from kubegen.inventory.programs.validators import between, like, never, not_negative, one_of, positive
from kubegen.inventory.types.values import Invalid

_LEVELS = one_of("debug", "info", "warn", "error", "dpanic", "panic", "fatal")
# Each of these flags is the old way to set a feature gate.
_OLD_GATES = {
    "--experimental-compact-hash-check-enabled": "CompactHashCheck",
    "--experimental-enable-lease-checkpoint": "LeaseCheckpoint",
    "--experimental-enable-lease-checkpoint-persist": "LeaseCheckpointPersist",
    "--experimental-initial-corrupt-check": "InitialCorruptCheck",
    "--experimental-stop-grpc-service-on-defrag": "StopGRPCServiceOnDefrag",
    "--experimental-txn-mode-write-with-shared-buffer": "TxnModeWriteWithSharedBuffer",
}


def _bindable(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme.startswith("http") and parts.hostname != "localhost":
        grammar.address(parts.hostname or "")


def _old_and_new(reading: Reading) -> None:
    for name in list(reading.values):
        if name.startswith("--experimental-") and reading.has(new := name.replace("experimental-", "", 1)):
            reading.stop(name, f"this is the old name of {new}", "Keep only that.")
        elif name in _OLD_GATES and _OLD_GATES[name] in " ".join(reading.gates):  # etcd matches substrings.
            message = f"this is the old way to set {_OLD_GATES[name]}"
            reading.stop(name, message, "Keep only the feature gate.")


def _json(text: str) -> None:
    try:
        dict(json.loads(text))
    except (ValueError, TypeError):
        raise Invalid("this is not a JSON object", "Write it like '{\"maxsize\": 100}'.") from None


def _checkpoints(reading: Reading) -> None:
    flag = "--experimental-enable-lease-checkpoint"
    persists, is_on = f"{flag}-persist", reading.is_on("LeaseCheckpoint") or reading.get(flag)
    if (reading.is_on("LeaseCheckpointPersist") or reading.get(persists)) and not is_on:
        at = persists if reading.has(persists) else "--feature-gates"
        reading.stop(at, "persisted checkpoints need the feature gate LeaseCheckpoint", "Turn that on too.")


def _tls_versions(reading: Reading) -> None:
    if reading.get("--tls-min-version") == "TLS1.3":
        check_values("--cipher-suites", never("Remove it: TLS 1.3 has no choice of cipher suites."))(reading)
        check_values("--tls-max-version", one_of("TLS1.3"))(reading)


def _sampling_rate(reading: Reading) -> None:
    flag = "distributed-tracing-sampling-rate"
    if any(reading.get(f"--{old}enable-distributed-tracing") for old in ("", "experimental-")):
        check_values(f"--{flag} --experimental-{flag}", between(0, 1_000_000))(reading)


RULES: list[Rule] = [
    check_values("--heartbeat-interval", positive),
    check_values("--election-timeout", between(1, 50000)),
    Below("--heartbeat-interval", "--election-timeout", or_equal=True, factor=5),
    check_values("--auto-compaction-mode", one_of("periodic", "revision")),
    check_values("--auto-compaction-retention", lambda text: text.isdecimal() or grammar.duration(text)),
    check_values("--compact-hash-check-time --experimental-compact-hash-check-time", positive),
    check_values("--corrupt-check-time --experimental-corrupt-check-time", not_negative),
    check_values("--listen-metrics-urls --listen-client-http-urls", _bindable),
    check_values("--log-level", lambda level: _LEVELS(level.lower())),
    check_values("--log-format", one_of("json", "console")),
    check_values("--logger", one_of("zap")),
    needs("--enable-log-rotation", "--log-outputs"),
    when(
        lambda reading: reading.get("--enable-log-rotation"),
        check_values("--log-rotation-config-json", _json),
    ),
    check_values("--auth-token", like(r"simple(,.*)?|jwt,.+", "simple")),
    check_values("--v2-deprecation", like(r"not-yet|write-only(-drop-data|-skip-check)?|gone", "write-only")),
    check_values("--tls-min-version --tls-max-version", one_of("TLS1.2", "TLS1.3")),
    listed("--cipher-suites", "ciphers", "cipher suite"),
    _tls_versions,
    _sampling_rate,
    check_values("--max-learners", not_negative),
    _old_and_new,
    _checkpoints,
]
