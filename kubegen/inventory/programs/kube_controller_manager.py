"""What stops the controller manager."""

from kubegen.inventory.programs import common
from kubegen.inventory.programs.reading import Reading
from kubegen.inventory.programs.rules import Rule, between, doubt, each, listed, never, one_of, positive

_WORKERS = (
    *("cron-job", "daemonset", "device-taint-eviction", "ephemeralvolume", "horizontal-pod-autoscaler"),
    *("job", "resourceclaim", "statefulset"),
)


def _workers(reading: Reading) -> None:
    """The other controllers start without any, and do nothing."""
    doubt(" ".join(name for name in reading.values if name.startswith("--concurrent-")), positive)(reading)


def _garbage_collector(reading: Reading) -> None:
    if reading.is_on("StorageVersionMigrator") and not reading.get("--enable-garbage-collector"):
        message = "the feature gate StorageVersionMigrator needs this"
        reading.stop("--enable-garbage-collector", message, "Remove one of them.")


RULES: list[Rule] = [
    *common.SERVER,
    common.LEADER_ELECTION_FLAGS,
    listed("--controllers", "controllers", "controller", also=["*"], prefix="-"),
    each(" ".join(f"--concurrent-{name}-syncs" for name in _WORKERS), positive),
    each("--concurrent-service-endpoint-syncs --mirroring-concurrent-service-endpoint-syncs", between(1, 50)),
    each("--max-endpoints-per-slice --mirroring-max-endpoints-per-subset", between(1, 1000)),
    each("--attach-detach-reconcile-sync-period", between(1, unit="s")),
    each("--cidr-allocator-type", one_of("", "RangeAllocator")),
    each("--cloud-provider", one_of("", "external")),
    each("--legacy-service-account-token-clean-up-period --horizontal-pod-autoscaler-sync-period", positive),
    common.burst("--kube-api-burst", "--kube-api-qps"),
    _workers,
    doubt("--enable-leader-migration", never("Remove it: no cloud controller is left in this program.")),
    _garbage_collector,
]
