"""List what stops the scheduler."""

from kubegen.inventory.programs import common
from kubegen.inventory.programs.reading import Reading, unknown
from kubegen.inventory.programs.rules import Below, Rule, check_values, distinct, required, when
from kubegen.inventory.programs.validators import between, like, never, not_negative, one_of, positive

_ARGS = "profiles.pluginConfig.args"
_ELECTION = ("leaderElect", "leaseDuration", "renewDeadline", "retryPeriod", "resourceLock")
_SCORING = one_of("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")
_LEASE = "--leader-elect-resource-name --leader-elect-resource-namespace"


def _plugins(reading: Reading) -> None:
    known = reading.program.table["schedulerPlugins"]
    check_values("profiles.plugins.*.enabled.name", one_of(*known))(reading)
    for at, plugin in reading.find("profiles.plugins.*.disabled.name profiles.pluginConfig.name"):
        if plugin not in (*known, "*"):
            message = f"{reading.program} has no plug-in {plugin}, and ignores this"
            reading.warn(at, message, unknown(plugin, known, {}))
    for at, entries in reading.find("profiles.pluginConfig"):
        for index, entry in enumerate(entries):
            if entry and "args" in entry:
                shape = known.get(entry.get("name"), "any")
                arguments = reading.read_file(entry["args"], shape, (*at, index, "args"), strict=True)
                entry["args"] = None if shape == "any" else arguments


def _own_constraints(reading: Reading) -> None:
    for at, arguments in reading.find(_ARGS):
        if arguments.get("defaultConstraints") and arguments.get("defaultingType", "System") == "System":
            message = "these need `defaultingType: List`"
            reading.stop((*at, "defaultConstraints"), message, "Set that too, or remove them.")


def _ignored_flags(reading: Reading) -> None:
    flags = "--profiling --contention-profiling --kube-api-burst --kube-api-qps --kube-api-content-type"
    for name in filter(reading.has, flags.split()):
        reading.warn(name, "kube-scheduler ignores this", "Use `scheduler.settings`.")


RULES: list[Rule] = [
    *common.SERVER,
    common.LEADER_ELECTION_FLAGS,
    common.leader_election(*(f"leaderElection.{name}" for name in _ELECTION)),
    check_values("apiVersion", one_of("kubescheduler.config.k8s.io/v1")),
    check_values("kind", one_of("KubeSchedulerConfiguration")),
    check_values("--write-config-to", never("Remove it: the scheduler would write the file and exit.")),
    _ignored_flags,
    check_values("parallelism podInitialBackoffSeconds", positive),
    Below("podInitialBackoffSeconds", "podMaxBackoffSeconds", or_equal=True),
    check_values("percentageOfNodesToScore profiles.percentageOfNodesToScore", between(0, 100)),
    check_values("clientConnection.burst", not_negative),
    when(lambda reading: reading.get("--leader-elect"), check_values(_LEASE, like(r".+", "kube-system"))),
    distinct("profiles.schedulerName"),
    when(lambda reading: len(reading.get("profiles") or ()) > 1, required("profiles", "schedulerName")),
    _plugins,
    check_values(f"{_ARGS}.scoringStrategy.type", _SCORING),
    check_values(f"{_ARGS}.scoringStrategy.resources.weight", between(1, 100)),
    check_values(f"{_ARGS}.hardPodAffinityWeight {_ARGS}.minCandidateNodesPercentage", between(0, 100)),
    check_values(f"{_ARGS}.minCandidateNodesAbsolute {_ARGS}.bindTimeoutSeconds", not_negative),
    check_values(f"{_ARGS}.defaultingType", one_of("System", "List")),
    check_values(f"{_ARGS}.defaultConstraints.whenUnsatisfiable", one_of("DoNotSchedule", "ScheduleAnyway")),
    required(f"{_ARGS}.defaultConstraints", "maxSkew", "topologyKey", "whenUnsatisfiable"),
    _own_constraints,
]
