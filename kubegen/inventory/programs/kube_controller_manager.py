"""List what stops the controller manager."""

from kubegen.inventory.programs import common
from kubegen.inventory.programs.reading import Reading
from kubegen.inventory.programs.rules import Rule, check_values, listed, warn_values
from kubegen.inventory.programs.validators import between, never, one_of, positive

_WORKERS = (
    *("cron-job", "daemonset", "device-taint-eviction", "ephemeralvolume", "horizontal-pod-autoscaler"),
    *("job", "resourceclaim", "statefulset"),
)


def _workers(reading: Reading) -> None:
    """Warn of a controller without workers. Those that are not in `_WORKERS` start, and do nothing."""
    flags = " ".join(name for name in reading.values if name.startswith("--concurrent-"))
    warn_values(flags, positive)(reading)


def _garbage_collector(reading: Reading) -> None:
    if reading.is_on("StorageVersionMigrator") and not reading.get("--enable-garbage-collector"):
        message = "the feature gate StorageVersionMigrator needs this"
        reading.stop("--enable-garbage-collector", message, "Remove one of them.")


RULES: list[Rule] = [
    *common.SERVER,
    common.LEADER_ELECTION_FLAGS,
    listed("--controllers", "controllers", "controller", also=["*"], prefix="-"),
    check_values(" ".join(f"--concurrent-{name}-syncs" for name in _WORKERS), positive),
    check_values("--concurrent-service-endpoint-syncs", between(1, 50)),
    check_values("--mirroring-concurrent-service-endpoint-syncs", between(1, 50)),
    check_values("--max-endpoints-per-slice --mirroring-max-endpoints-per-subset", between(1, 1000)),
    check_values("--attach-detach-reconcile-sync-period", between(1, unit="s")),
    check_values("--cidr-allocator-type", one_of("", "RangeAllocator")),
    check_values("--cloud-provider", one_of("", "external")),
    check_values("--legacy-service-account-token-clean-up-period", positive),
    check_values("--horizontal-pod-autoscaler-sync-period", positive),
    common.burst("--kube-api-burst", "--kube-api-qps"),
    _workers,
    warn_values(
        "--enable-leader-migration", never("Remove it: no cloud controller is left in this program.")
    ),
    _garbage_collector,
]
