"""What stops the kubelet."""

import re

from kubegen.inventory.programs import common, grammar
from kubegen.inventory.programs.reading import Reading
from kubegen.inventory.programs.rules import (
    Below,
    Rule,
    between,
    distinct,
    doubt,
    each,
    excludes,
    gated,
    keys,
    like,
    needs,
    never,
    not_negative,
    one_of,
    positive,
    when,
)
from kubegen.inventory.types.values import Invalid

_SIGNALS = one_of(
    *("memory.available", "allocatableMemory.available", "pid.available"),
    *(
        f"{disk}.{what}"
        for disk in ("nodefs", "imagefs", "containerfs")
        for what in ("available", "inodesFree")
    ),
)
_RESERVATIONS = {"system-reserved": "systemReservedCgroup", "kube-reserved": "kubeReservedCgroup"}
_CPU_OPTIONS = {
    "full-pcpus-only": "",
    "strict-cpu-reservation": "",
    "prefer-align-cpus-by-uncorecache": "",
    "distribute-cpus-across-numa": "CPUManagerPolicyBetaOptions",
    "align-by-socket": "CPUManagerPolicyAlphaOptions",
    "distribute-cpus-across-cores": "CPUManagerPolicyAlphaOptions",
}


def _share(text: str) -> float:
    return grammar.flag("", "float32", text.removesuffix("%"))  # type: ignore[no-any-return]


def _threshold(text: str) -> None:
    if text.endswith("%"):
        between(0, 100, "%")(_share(text))
    elif grammar.quantity(text) <= 0:
        raise Invalid("a threshold must be more than zero", "Write 0% to turn it off.")


def _reclaim(text: str) -> None:
    if text.endswith("%"):
        positive(_share(text))
    else:
        not_negative(grammar.quantity(text))


def _grace_for_soft_thresholds(reading: Reading) -> None:
    periods = reading.get("evictionSoftGracePeriod") or {}
    for at, threshold in reading.each("evictionSoft.*"):
        if at[-1] not in periods and threshold not in ("0%", "100%"):
            reading.stop(at, "a soft threshold needs a grace period", "Add it to `evictionSoftGracePeriod`.")


def _enforcement(reading: Reading) -> None:
    name = "enforceNodeAllocatable"
    enforced = reading.get(name) or []
    if "none" in enforced and len(enforced) > 1:
        reading.stop(name, "`none` must stand alone", "Remove it, or the others.")
    for kind, cgroup in _RESERVATIONS.items():
        found = {kind, f"{kind}-compressible"} & set(enforced)
        if found and not reading.get(cgroup):
            reading.stop(name, f"{min(found)} needs {cgroup}", "Set that too, or remove this.")
        if len(found) > 1:
            reading.stop(name, f"{' and '.join(sorted(found))} exclude each other", "Keep one of them.")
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
    """In the file, these have no effect."""
    for name in filter(
        reading.is_from_flag, (f"logging.options.{kind}.splitStream" for kind in ("text", "json"))
    ):
        gated(name, "LoggingAlphaOptions")(reading)


def _folder(path: str) -> None:
    if path.startswith("/"):
        like(r"(/(?!\.\.?(/|$))[ -.0-~]+)+", "/var/log/pods")(path)


def _ids(count: int) -> None:
    if count % 65536 or not 0 < count < 2**32:
        raise Invalid(f"{count} is not a multiple of 65536", "Write it like 65536 or 131072.")


def _shutdown_period(seconds: float) -> None:
    if seconds:
        between(1, unit="s")(seconds)


def _one_pull(count: int) -> None:
    if count > 1:
        raise Invalid("images are pulled one at a time", "Set `serializeImagePulls: false`, or remove this.")


def _sysctl(name: str) -> None:
    namespaced = r"(kernel[./](shm|msg)|fs[./]mqueue[./]|net[./])[a-z0-9_./-]*\*?|kernel[./](sem|domainname)"
    like(namespaced, "net.core.somaxconn or kernel.msg*; it must be one that a pod has for itself")(name)


RULES: list[Rule] = [
    *common.LOGGING_FIELDS,
    _split_streams,
    common.hidden_metrics("showHiddenMetricsForVersion"),
    *common.tls("tlsCipherSuites", "tlsMinVersion", "tlsCurvePreferences"),
    each("apiVersion", one_of("kubelet.config.k8s.io/v1beta1")),
    each("kind", one_of("KubeletConfiguration")),
    each("eventBurst eventRecordQPS kubeAPIBurst kubeAPIQPS maxOpenFiles maxPods podsPerCore", not_negative),
    each("registryBurst registryPullQPS imageMaximumGCAge", not_negative),
    each("nodeLeaseDurationSeconds maxParallelImagePulls containerLogMaxWorkers", positive),
    each("containerLogMaxFiles", between(2)),
    each("containerLogMaxSize", grammar.quantity),
    each("containerLogMonitorInterval", between(3, unit="s")),
    each("nodeStatusMaxImages", between(-1)),
    each("oomScoreAdj", between(-1000, 1000)),
    each("iptablesDropBit iptablesMasqueradeBit", between(0, 31)),
    each("port", between(1, 65535)),
    each("healthzPort readOnlyPort", between(0, 65535)),
    each("address", grammar.address),
    each("cpuCFSQuotaPeriod", between(0.001, 1, "s")),
    gated("cpuCFSQuotaPeriod", "CustomCPUCFSQuotaPeriod", lambda seconds: seconds != 0.1),
    each("crashLoopBackOff.maxContainerRestartPeriod", between(1, 300, "s")),
    gated("crashLoopBackOff.maxContainerRestartPeriod", "KubeletCrashLoopBackOffMax"),
    each("memoryThrottlingFactor", between(1e-9, 1)),
    each("tracing.samplingRatePerMillion", between(0, 1_000_000)),
    each("userNamespaces.idsPerPod", _ids),
    each("podLogsDir", _folder),
    doubt("podLogsDir", like(r"/.*", "/var/log/pods")),
    doubt("maxOpenFiles", between(1024)),
    each("maxPods", lambda count: count > 0 and between(1, 65535)(count)),
    each("syncFrequency runtimeRequestTimeout --global-housekeeping-interval", positive),
    each("--minimum-container-ttl-duration", not_negative),
    common.burst("kubeAPIBurst", "kubeAPIQPS"),
    each("runOnce", never("Remove it.")),
    each("allowedUnsafeSysctls", _sysctl),
    each("authorization.mode", one_of("AlwaysAllow", "Webhook")),
    each("hairpinMode", one_of("hairpin-veth", "promiscuous-bridge", "none")),
    each("configMapAndSecretChangeDetectionStrategy", one_of("Watch", "Cache", "Get")),
    each("--cloud-provider", one_of("", "external")),
    needs("--exit-on-lock-contention", "--lock-file"),
    needs("systemCgroups", "cgroupRoot"),
    needs("enableSystemLogQuery", "enableSystemLogHandler"),
    gated("enableSystemLogQuery", "NodeLogQuery"),
    # Images
    when(lambda reading: reading.program.version != "1.35", each("imageMinimumGCAge", not_negative)),
    each("imageGCHighThresholdPercent imageGCLowThresholdPercent", between(0, 100)),
    Below("imageGCLowThresholdPercent", "imageGCHighThresholdPercent"),
    when(lambda reading: reading.has("imageMaximumGCAge"), Below("imageMinimumGCAge", "imageMaximumGCAge")),
    when(
        lambda reading: reading.has("serializeImagePulls") and reading.get("serializeImagePulls"),
        each("maxParallelImagePulls", _one_pull),
    ),
    each(
        "imagePullCredentialsVerificationPolicy",
        one_of("NeverVerify", "NeverVerifyPreloadedImages", "NeverVerifyAllowlistedImages", "AlwaysVerify"),
    ),
    gated("imagePullCredentialsVerificationPolicy", "KubeletEnsureSecretPulledImages"),
    when(
        lambda reading: (
            reading.get("imagePullCredentialsVerificationPolicy") != "NeverVerifyAllowlistedImages"
        ),
        each(
            "preloadedImagesVerificationAllowlist",
            never("It is for the policy NeverVerifyAllowlistedImages."),
        ),
    ),
    # Eviction and reservations
    keys("evictionHard evictionSoft evictionSoftGracePeriod evictionMinimumReclaim", _SIGNALS),
    each("evictionHard.* evictionSoft.*", _threshold),
    each("evictionMinimumReclaim.*", _reclaim),
    each("evictionSoftGracePeriod.*", lambda text: not_negative(grammar.duration(text))),
    _grace_for_soft_thresholds,
    keys("systemReserved kubeReserved", one_of("cpu", "memory", "ephemeral-storage", "pid")),
    each("systemReserved.* kubeReserved.*", lambda text: not_negative(grammar.quantity(text))),
    keys("qosReserved", one_of("memory")),
    each("qosReserved.*", like(r"(100|[0-9]{1,2})%", "50%")),
    each(
        "enforceNodeAllocatable",
        one_of("pods", "none", *_RESERVATIONS, *(f"{kind}-compressible" for kind in _RESERVATIONS)),
    ),
    distinct("enforceNodeAllocatable"),
    _enforcement,
    # The managers of CPU, memory and topology
    each("cpuManagerPolicy", one_of("none", "static")),
    keys("cpuManagerPolicyOptions", one_of(*_CPU_OPTIONS)),
    each("cpuManagerPolicyOptions.*", grammar.boolean),
    _cpu_manager,
    each("reservedSystemCPUs", like(r"|[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*", "0-1,4")),
    excludes("reservedSystemCPUs", "systemReservedCgroup kubeReservedCgroup"),
    each("memoryManagerPolicy", one_of("None", "Static")),
    needs("memoryManagerPolicy", "reservedMemory", lambda policy: policy == "Static"),
    keys("reservedMemory.limits", like(r"memory|hugepages-.+", "memory or hugepages-2Mi")),
    each("reservedMemory.limits.*", positive),
    each("memoryReservationPolicy", one_of("None", "TieredReservation")),
    gated("memoryReservationPolicy", "MemoryQoS", lambda policy: policy == "TieredReservation"),
    each("memorySwap.swapBehavior", one_of("NoSwap", "LimitedSwap")),
    each("topologyManagerPolicy", one_of("none", "best-effort", "restricted", "single-numa-node")),
    each("topologyManagerScope", one_of("container", "pod")),
    when(
        lambda reading: reading.get("topologyManagerPolicy") != "none",
        keys("topologyManagerPolicyOptions", one_of("prefer-closest-numa-nodes", "max-allowable-numa-nodes")),
    ),
    # Shutdown. kubegen's own periods give way to any of these.
    each("shutdownGracePeriod shutdownGracePeriodCriticalPods", _shutdown_period),
    gated("shutdownGracePeriod shutdownGracePeriodCriticalPods", "GracefulNodeShutdown"),
    gated("shutdownGracePeriodByPodPriority", "GracefulNodeShutdownBasedOnPodPriority"),
    excludes("shutdownGracePeriodByPodPriority", "shutdownGracePeriod shutdownGracePeriodCriticalPods"),
    when(
        lambda reading: reading.written.get("shutdownGracePeriod"),
        Below("shutdownGracePeriodCriticalPods", "shutdownGracePeriod", or_equal=True),
    ),
]
