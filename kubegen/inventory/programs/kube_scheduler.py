"""What stops the scheduler."""

from kubegen.inventory.programs import common
from kubegen.inventory.programs.reading import Reading, unknown
from kubegen.inventory.programs.rules import (
    Below,
    Rule,
    between,
    distinct,
    each,
    ignored,
    like,
    never,
    not_negative,
    one_of,
    positive,
    required,
    when,
)

_ARGS = "profiles.pluginConfig.args"


def _plugins(reading: Reading) -> None:
    known = reading.program.table["schedulerPlugins"]
    each("profiles.plugins.*.enabled.name", one_of(*known))(reading)
    for name in ("profiles.plugins.*.disabled.name", "profiles.pluginConfig.name"):
        for at, plugin in reading.each(name):
            if plugin not in (*known, "*"):
                message = f"{reading.program} has no plug-in {plugin}, and ignores this"
                reading.warn(at, message, unknown(plugin, known, {}))
    for at, entries in reading.each("profiles.pluginConfig"):
        for index, entry in enumerate(entries):
            if entry and "args" in entry:
                shape = known.get(entry.get("name"), "any")
                arguments = reading.read_file(entry["args"], shape, (*at, index, "args"), strict=True)
                entry["args"] = None if shape == "any" else arguments


def _own_constraints(reading: Reading) -> None:
    for at, arguments in reading.each(_ARGS):
        if arguments.get("defaultConstraints") and arguments.get("defaultingType", "System") == "System":
            message = "these need `defaultingType: List`"
            reading.stop((*at, "defaultConstraints"), message, "Set that too, or remove them.")


RULES: list[Rule] = [
    *common.SERVER,
    common.LEADER_ELECTION_FLAGS,
    common.leader_election(
        "leaderElection.leaderElect",
        "leaderElection.leaseDuration",
        "leaderElection.renewDeadline",
        "leaderElection.retryPeriod",
        "leaderElection.resourceLock",
    ),
    each("apiVersion", one_of("kubescheduler.config.k8s.io/v1")),
    each("kind", one_of("KubeSchedulerConfiguration")),
    each("--write-config-to", never("Remove it: the scheduler would write the file and exit.")),
    ignored(
        "--profiling --contention-profiling --kube-api-burst --kube-api-qps --kube-api-content-type",
        "Use `scheduler.settings`.",
    ),
    each("parallelism podInitialBackoffSeconds", positive),
    Below("podInitialBackoffSeconds", "podMaxBackoffSeconds", or_equal=True),
    each("percentageOfNodesToScore profiles.percentageOfNodesToScore", between(0, 100)),
    each("clientConnection.burst", not_negative),
    when(
        lambda reading: reading.get("--leader-elect"),
        each("--leader-elect-resource-name --leader-elect-resource-namespace", like(r".+", "kube-system")),
    ),
    distinct("profiles.schedulerName"),
    when(lambda reading: len(reading.get("profiles") or ()) > 1, required("profiles", "schedulerName")),
    _plugins,
    each(
        f"{_ARGS}.scoringStrategy.type", one_of("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")
    ),
    each(f"{_ARGS}.scoringStrategy.resources.weight", between(1, 100)),
    each(f"{_ARGS}.hardPodAffinityWeight {_ARGS}.minCandidateNodesPercentage", between(0, 100)),
    each(f"{_ARGS}.minCandidateNodesAbsolute {_ARGS}.bindTimeoutSeconds", not_negative),
    each(f"{_ARGS}.defaultingType", one_of("System", "List")),
    each(f"{_ARGS}.defaultConstraints.whenUnsatisfiable", one_of("DoNotSchedule", "ScheduleAnyway")),
    *(
        required(f"{_ARGS}.defaultConstraints", name)
        for name in ("maxSkew", "topologyKey", "whenUnsatisfiable")
    ),
    _own_constraints,
]
