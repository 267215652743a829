"""What stops etcd."""

import json
from urllib.parse import urlsplit

from kubegen.inventory.programs import grammar
from kubegen.inventory.programs.reading import Reading
from kubegen.inventory.programs.rules import (
    Below,
    Rule,
    between,
    each,
    like,
    listed,
    needs,
    never,
    not_negative,
    one_of,
    positive,
    when,
)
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


def _retention(text: str) -> None:
    if not text.isdecimal():
        grammar.duration(text)


def _old_and_new(reading: Reading) -> None:
    for name in list(reading.values):
        if name.startswith("--experimental-") and reading.has(new := name.replace("experimental-", "", 1)):
            reading.stop(name, f"this is the old name of {new}", "Keep only that.")
        elif name in _OLD_GATES and _OLD_GATES[name] in " ".join(reading.gates):  # so loosely does etcd look
            reading.stop(
                name, f"this is the old way to set {_OLD_GATES[name]}", "Keep only the feature gate."
            )


def _json(text: str) -> None:
    try:
        dict(json.loads(text))
    except (ValueError, TypeError):
        raise Invalid("this is not a JSON object", "Write it like '{\"maxsize\": 100}'.") from None


def _checkpoints(reading: Reading) -> None:
    persists, flag = (
        "--experimental-enable-lease-checkpoint-persist",
        "--experimental-enable-lease-checkpoint",
    )
    if (reading.is_on("LeaseCheckpointPersist") or reading.get(persists)) and not (
        reading.is_on("LeaseCheckpoint") or reading.get(flag)
    ):
        at = persists if reading.has(persists) else "--feature-gates"
        reading.stop(at, "persisted checkpoints need the feature gate LeaseCheckpoint", "Turn that on too.")


def _tls_versions(reading: Reading) -> None:
    if reading.get("--tls-min-version") == "TLS1.3":
        each("--cipher-suites", never("Remove it: TLS 1.3 has no choice of cipher suites."))(reading)
        each("--tls-max-version", one_of("TLS1.3"))(reading)


RULES: list[Rule] = [
    each("--heartbeat-interval", positive),
    each("--election-timeout", between(1, 50000)),
    Below("--heartbeat-interval", "--election-timeout", or_equal=True, factor=5),
    each("--auto-compaction-mode", one_of("periodic", "revision")),
    each("--auto-compaction-retention", _retention),
    each("--compact-hash-check-time --experimental-compact-hash-check-time", positive),
    each("--corrupt-check-time --experimental-corrupt-check-time", not_negative),
    each("--listen-metrics-urls --listen-client-http-urls", _bindable),
    each("--log-level", lambda level: _LEVELS(level.lower())),
    each("--log-format", one_of("json", "console")),
    each("--logger", one_of("zap")),
    needs("--enable-log-rotation", "--log-outputs"),
    when(lambda reading: reading.get("--enable-log-rotation"), each("--log-rotation-config-json", _json)),
    each("--auth-token", like(r"simple(,.*)?|jwt,.+", "simple")),
    each("--v2-deprecation", like(r"not-yet|write-only(-drop-data|-skip-check)?|gone", "write-only")),
    each("--tls-min-version --tls-max-version", one_of("TLS1.2", "TLS1.3")),
    listed("--cipher-suites", "ciphers", "cipher suite"),
    _tls_versions,
    when(
        lambda reading: any(
            reading.get(f"--{old}enable-distributed-tracing") for old in ("", "experimental-")
        ),
        each(
            "--distributed-tracing-sampling-rate --experimental-distributed-tracing-sampling-rate",
            between(0, 1_000_000),
        ),
    ),
    each("--max-learners", not_negative),
    _old_and_new,
    _checkpoints,
]
