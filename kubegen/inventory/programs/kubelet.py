"""List what stops the kubelet."""

import re

from kubegen.inventory.programs import common, grammar, rules
from kubegen.inventory.programs.reading import Reading
from kubegen.inventory.programs.rules import Below, check_keys, check_values, gated, needs, when
from kubegen.inventory.programs.validators import between, like, never, not_negative, one_of, positive
from kubegen.inventory.types.values import Invalid

_DISKS = ("nodefs", "imagefs", "containerfs")
_SIGNALS = one_of(
    *("memory.available", "allocatableMemory.available", "pid.available"),
    *(f"{disk}.{what}" for disk in _DISKS for what in ("available", "inodesFree")),
)
_VERIFICATION, _BY_ALLOWLIST = "imagePullCredentialsVerificationPolicy", "NeverVerifyAllowlistedImages"
_POLICIES = one_of("NeverVerify", "NeverVerifyPreloadedImages", _BY_ALLOWLIST, "AlwaysVerify")
_RESERVATIONS = {"system-reserved": "systemReservedCgroup", "kube-reserved": "kubeReservedCgroup"}
_ENFORCEABLE = one_of("pods", "none", *_RESERVATIONS, *(f"{kind}-compressible" for kind in _RESERVATIONS))
_TOPOLOGY_OPTIONS = one_of("prefer-closest-numa-nodes", "max-allowable-numa-nodes")
_GRACE = "shutdownGracePeriod shutdownGracePeriodCriticalPods"
_SYSCTL = like(
    r"(kernel[./](shm|msg)|fs[./]mqueue[./]|net[./])[a-z0-9_./-]*\*?|kernel[./](sem|domainname)",
    "net.core.somaxconn or kernel.msg*; it must be one that a pod has for itself",
)
_CPU_OPTIONS = {
    **dict.fromkeys(("full-pcpus-only", "strict-cpu-reservation", "prefer-align-cpus-by-uncorecache"), ""),
    "distribute-cpus-across-numa": "CPUManagerPolicyBetaOptions",
    **dict.fromkeys(("align-by-socket", "distribute-cpus-across-cores"), "CPUManagerPolicyAlphaOptions"),
}


def _threshold(text: str) -> None:
    if text.endswith("%"):
        between(0, 100, "%")(grammar.real(text[:-1]))
    elif grammar.quantity(text) <= 0:
        raise Invalid("a threshold must be more than zero", "Write 0% to turn it off.")


def _reclaim(text: str) -> None:
    if text.endswith("%"):
        positive(grammar.real(text[:-1]))
    else:
        not_negative(grammar.quantity(text))


def _grace_for_soft_thresholds(reading: Reading) -> None:
    periods = reading.get("evictionSoftGracePeriod") or {}
    for at, threshold in reading.find("evictionSoft.*"):
        if at[-1] not in periods and threshold not in ("0%", "100%"):
            reading.stop(at, "a soft threshold needs a grace period", "Add it to `evictionSoftGracePeriod`.")


def _enforcement(reading: Reading) -> None:
    name = "enforceNodeAllocatable"
    enforced = reading.get(name) or []
    if "none" in enforced and len(enforced) > 1:
        reading.stop(name, "`none` must stand alone", "Remove it, or the others.")
    for kind, cgroup in _RESERVATIONS.items():
        asked = {kind, f"{kind}-compressible"} & set(enforced)
        if asked and not reading.get(cgroup):
            reading.stop(name, f"{min(asked)} needs {cgroup}", "Set that too, or remove this.")
        if len(asked) > 1:
            reading.stop(name, f"{' and '.join(sorted(asked))} exclude each other", "Keep one of them.")
    if reading.get("cgroupsPerQOS") is False and set(enforced) - {"none"}:
        reading.stop("cgroupsPerQOS", f"{name} needs this", f"Set `{name}: []`, or remove this.")


def _reserves(reading: Reading, resource: str) -> bool:
    amounts = ((reading.get(name) or {}).get(resource, "0") for name in ("systemReserved", "kubeReserved"))
    return any(re.search("[1-9]", amount) for amount in amounts)


def _cpu_manager(reading: Reading) -> None:
    options = reading.get("cpuManagerPolicyOptions") or {}
    if reading.get("cpuManagerPolicy") != "static":
        if options:
            message = "options are for the `static` policy"
            reading.stop("cpuManagerPolicyOptions", message, "Set `cpuManagerPolicy`, or remove them.")
        return
    if not (reading.get("reservedSystemCPUs") or _reserves(reading, "cpu")):
        remedy = "Set `kubelet.systemReserved.cpu`, `kubelet.kubeReserved.cpu` or `reservedSystemCPUs`."
        reading.stop("cpuManagerPolicy", "the `static` policy needs reserved CPU", remedy)
    for option in options:
        if gate := _CPU_OPTIONS.get(option):
            gated(f"cpuManagerPolicyOptions.{option}", gate)(reading)


def _split_streams(reading: Reading) -> None:
    """Check these only as flags, since they have no effect in the file."""
    for kind in ("text", "json"):
        if reading.is_from_flag(name := f"logging.options.{kind}.splitStream"):
            gated(name, "LoggingAlphaOptions")(reading)


def _folder(path: str) -> None:
    if path.startswith("/"):
        like(r"(/(?!\.\.?(/|$))[ -.0-~]+)+", "/var/log/pods")(path)


def _ids(count: int) -> None:
    if count % 65536 or not 0 < count < 2**32:
        raise Invalid(f"{count} is not a multiple of 65536", "Write it like 65536 or 131072.")


def _one_pull(count: int) -> None:
    if count > 1:
        raise Invalid("images are pulled one at a time", "Set `serializeImagePulls: false`, or remove this.")


RULES: list[rules.Rule] = [
    *common.LOGGING_FIELDS,
    _split_streams,
    common.hidden_metrics("showHiddenMetricsForVersion"),
    *common.tls("tlsCipherSuites", "tlsMinVersion", "tlsCurvePreferences"),
    check_values("apiVersion", one_of("kubelet.config.k8s.io/v1beta1")),
    check_values("kind", one_of("KubeletConfiguration")),
    check_values("eventBurst eventRecordQPS kubeAPIBurst kubeAPIQPS maxOpenFiles maxPods", not_negative),
    check_values("podsPerCore registryBurst registryPullQPS imageMaximumGCAge", not_negative),
    check_values("nodeLeaseDurationSeconds maxParallelImagePulls containerLogMaxWorkers", positive),
    check_values("containerLogMaxFiles", between(2)),
    check_values("containerLogMaxSize", grammar.quantity),
    check_values("containerLogMonitorInterval", between(3, unit="s")),
    check_values("nodeStatusMaxImages", between(-1)),
    check_values("oomScoreAdj", between(-1000, 1000)),
    check_values("iptablesDropBit iptablesMasqueradeBit", between(0, 31)),
    check_values("port", between(1, 65535)),
    check_values("healthzPort readOnlyPort", between(0, 65535)),
    check_values("address", grammar.address),
    check_values("cpuCFSQuotaPeriod", between(0.001, 1, "s")),
    gated("cpuCFSQuotaPeriod", "CustomCPUCFSQuotaPeriod", lambda seconds: seconds != 0.1),
    check_values("crashLoopBackOff.maxContainerRestartPeriod", between(1, 300, "s")),
    gated("crashLoopBackOff.maxContainerRestartPeriod", "KubeletCrashLoopBackOffMax"),
    check_values("memoryThrottlingFactor", between(1e-9, 1)),
    check_values("tracing.samplingRatePerMillion", between(0, 1_000_000)),
    check_values("userNamespaces.idsPerPod", _ids),
    check_values("podLogsDir", _folder),
    rules.warn_values("podLogsDir", like(r"/.*", "/var/log/pods")),
    rules.warn_values("maxOpenFiles", between(1024)),
    check_values("maxPods", lambda count: count > 0 and between(1, 65535)(count)),
    check_values("syncFrequency runtimeRequestTimeout --global-housekeeping-interval", positive),
    check_values("--minimum-container-ttl-duration", not_negative),
    common.burst("kubeAPIBurst", "kubeAPIQPS"),
    check_values("runOnce", never("Remove it.")),
    check_values("allowedUnsafeSysctls", _SYSCTL),
    check_values("authorization.mode", one_of("AlwaysAllow", "Webhook")),
    check_values("hairpinMode", one_of("hairpin-veth", "promiscuous-bridge", "none")),
    check_values("configMapAndSecretChangeDetectionStrategy", one_of("Watch", "Cache", "Get")),
    check_values("--cloud-provider", one_of("", "external")),
    needs("--exit-on-lock-contention", "--lock-file"),
    needs("systemCgroups", "cgroupRoot"),
    needs("enableSystemLogQuery", "enableSystemLogHandler"),
    gated("enableSystemLogQuery", "NodeLogQuery"),
    # Images
    when(lambda reading: reading.program.version != "1.35", check_values("imageMinimumGCAge", not_negative)),
    check_values("imageGCHighThresholdPercent imageGCLowThresholdPercent", between(0, 100)),
    Below("imageGCLowThresholdPercent", "imageGCHighThresholdPercent"),
    when(lambda reading: reading.has("imageMaximumGCAge"), Below("imageMinimumGCAge", "imageMaximumGCAge")),
    when(
        lambda reading: reading.has("serializeImagePulls") and reading.get("serializeImagePulls"),
        check_values("maxParallelImagePulls", _one_pull),
    ),
    check_values(_VERIFICATION, _POLICIES),
    gated(_VERIFICATION, "KubeletEnsureSecretPulledImages"),
    when(
        lambda reading: reading.get(_VERIFICATION) != _BY_ALLOWLIST,
        check_values("preloadedImagesVerificationAllowlist", never(f"It is for the policy {_BY_ALLOWLIST}.")),
    ),
    # Eviction and reservations
    check_keys("evictionHard evictionSoft evictionSoftGracePeriod evictionMinimumReclaim", _SIGNALS),
    check_values("evictionHard.* evictionSoft.*", _threshold),
    check_values("evictionMinimumReclaim.*", _reclaim),
    check_values("evictionSoftGracePeriod.*", lambda text: not_negative(grammar.duration(text))),
    _grace_for_soft_thresholds,
    check_keys("systemReserved kubeReserved", one_of("cpu", "memory", "ephemeral-storage", "pid")),
    check_values("systemReserved.* kubeReserved.*", lambda text: not_negative(grammar.quantity(text))),
    check_keys("qosReserved", one_of("memory")),
    check_values("qosReserved.*", like(r"(100|[0-9]{1,2})%", "50%")),
    check_values("enforceNodeAllocatable", _ENFORCEABLE),
    rules.distinct("enforceNodeAllocatable"),
    _enforcement,
    # The managers of CPU, memory and topology
    check_values("cpuManagerPolicy", one_of("none", "static")),
    check_keys("cpuManagerPolicyOptions", one_of(*_CPU_OPTIONS)),
    check_values("cpuManagerPolicyOptions.*", grammar.boolean),
    _cpu_manager,
    check_values("reservedSystemCPUs", like(r"|[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*", "0-1,4")),
    rules.excludes("reservedSystemCPUs", "systemReservedCgroup kubeReservedCgroup"),
    check_values("memoryManagerPolicy", one_of("None", "Static")),
    needs("memoryManagerPolicy", "reservedMemory", lambda policy: policy == "Static"),
    check_keys("reservedMemory.limits", like(r"memory|hugepages-.+", "memory or hugepages-2Mi")),
    check_values("reservedMemory.limits.*", positive),
    check_values("memoryReservationPolicy", one_of("None", "TieredReservation")),
    gated("memoryReservationPolicy", "MemoryQoS", lambda policy: policy == "TieredReservation"),
    check_values("memorySwap.swapBehavior", one_of("NoSwap", "LimitedSwap")),
    check_values("topologyManagerPolicy", one_of("none", "best-effort", "restricted", "single-numa-node")),
    check_values("topologyManagerScope", one_of("container", "pod")),
    when(
        lambda reading: reading.get("topologyManagerPolicy") != "none",
        check_keys("topologyManagerPolicyOptions", _TOPOLOGY_OPTIONS),
    ),
    # Shutdown. kubegen's own periods give way to any of these.
    check_values(_GRACE, lambda span: span and between(1, unit="s")(span)),
    gated(_GRACE, "GracefulNodeShutdown"),
    gated("shutdownGracePeriodByPodPriority", "GracefulNodeShutdownBasedOnPodPriority"),
    rules.excludes("shutdownGracePeriodByPodPriority", _GRACE),
    when(
        lambda reading: reading.written.get("shutdownGracePeriod"),
        Below("shutdownGracePeriodCriticalPods", "shutdownGracePeriod", or_equal=True),
    ),
]
