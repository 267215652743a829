"""Preview a flake's hosts: from memory where that is safe, and otherwise on as many cores as have memory."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from kubegen.cluster import Node
from kubegen.errors import KubegenError
from kubegen.inventory.types.freeform import Json
from kubegen.nix import evaluation, memory, pinning, preview
from kubegen.nix.memory import Memory, Reads
from kubegen.nix.preview import Preview
from kubegen.nix.source import Source
from kubegen.project import Project
from kubegen.support.waiting import parallel_map

Show = Callable[[str], None]

_TRACE = re.compile(r"trace: kubegen: (\S+) (begins|reads the state|reads the flake)")
_READS = {"begins": Reads.OWN_FILES, "reads the state": Reads.STATE, "reads the flake": Reads.FLAKE}
# A process needs the first for one host. More than the second would save little time.
_LEAST_MEGABYTES, _MOST_MEGABYTES = 900, 1800
_HEAP = "GC_INITIAL_HEAP_SIZE"
_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class HostFails(KubegenError):
    def __init__(self, node: Node, reason: str):
        super().__init__(f"the host {node.flake_attr} does not evaluate", reason)
        self.node, self.reason = node, reason


class _Changed(Exception):
    """Somebody has edited the flake during its evaluation."""


@dataclass(frozen=True)
class Remembering:
    project: Project
    afresh: bool = False
    """Nothing is recalled then, and the new answers replace the old."""
    running: Mapping[str, str] | None = None
    """These are the nodes' systems. Any other will be built, so its derivation must still be in the store."""


def evaluate(
    flake: Path,
    nodes: Sequence[Node],
    arguments: Sequence[str],
    show: Show = lambda _: None,
    remembering: Remembering | None = None,
) -> dict[str, Preview]:
    """Preview these hosts, all from one state of the flake. `show` gets each name as it is evaluated."""
    arguments = pinning.pinned(arguments)
    for _ in range(2):
        with suppress(_Changed):
            run = _Run(flake, arguments, show, Source.read(flake, arguments))
            if remembering and memory.is_possible(arguments):
                run.memory = Memory(remembering.project, run.source, arguments)
                run.recall(() if remembering.afresh else nodes, remembering.running)
            run.evaluate([node for node in nodes if node.name not in run.answers])
            return {node.name: Preview.parse(run.answers[node.name]) for node in nodes}
    raise KubegenError("the flake keeps changing while it is evaluated", "Finish your edits, then try again.")


def capacity(hosts: int) -> tuple[int, int]:
    """Return how many processes evaluate so many hosts, and how many megabytes each may take."""
    limits = (Path(file).read_text().strip() for file in _LIMITS if Path(file).exists())
    free = min([psutil.virtual_memory().available, *(int(n) for n in limits if n.isdigit())]) * 3 // 4 >> 20
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    processes = max(1, min(cores, hosts, free // _LEAST_MEGABYTES))
    return processes, min(free // processes, _MOST_MEGABYTES)


@dataclass
class _Run:
    flake: Path
    arguments: Sequence[str]
    show: Show
    source: Source
    memory: Memory | None = None
    answers: dict[str, Json] = field(default_factory=dict)

    def recall(self, nodes: Sequence[Node], running: Mapping[str, str] | None) -> None:
        assert self.memory
        found = {node.name: answer for node in nodes if (answer := self.memory.recall(node))}
        systems = {name: answer["system"] for name, answer in found.items() if answer["system"]}
        to_build = {n: s["derivation"] for n, s in systems.items() if running and running[n] != s["path"]}
        gone = evaluation.absent(list(to_build.values()))
        self.answers |= {name: answer for name, answer in found.items() if to_build.get(name) not in gone}

    def evaluate(self, nodes: Sequence[Node]) -> None:
        processes, megabytes = capacity(len(nodes))

        def work(first: int) -> None:
            while left := [node for node in nodes[first::processes] if node.name not in self.answers]:
                answers, reads = self._batch(left[: preview.MOST], megabytes)
                if Source.read(self.flake, self.arguments) != self.source:
                    raise _Changed
                if self.memory:
                    self.memory.keep(
                        [
                            (node, answers[node.name], reads[node.name])
                            for node in left
                            if node.name in answers
                        ]
                    )
                self.answers |= answers

        parallel_map(work, range(processes), processes)

    def _batch(self, nodes: Sequence[Node], megabytes: int) -> tuple[dict[str, Json], dict[str, Reads]]:
        """Evaluate as many of these hosts in one process as fit, and tell what each has read."""
        order, alone, begun = {node.name: node for node in nodes}, {nodes[0].name}, [nodes[0].name]
        traces = set[tuple[str, Reads]]()

        def follow(line: str) -> None:
            if match := _TRACE.search(line):
                traces.add((match[1], _READS[match[2]]))
                if match[2] == "begins":
                    begun.append(match[1])
                    self.show(match[1])

        # Nix spends over a third of its time on garbage, unless its heap has its whole size from the start.
        heap = {_HEAP: os.environ.get(_HEAP, f"{max(megabytes, _LEAST_MEGABYTES) - 400}M")}
        while True:
            function = preview.function(list(order.values()), alone, megabytes)
            try:
                flags = [*self.arguments, "--option", "trace-verbose", "true"]
                answers = evaluation.apply_to_hosts(self.flake, function, flags, show=follow, env=heap)
            except evaluation.Failed as error:
                if (name := begun[-1]) in alone:
                    raise HostFails(order[name], error.reason) from None
                # Sharing nixpkgs may be at fault. A host has failed only when it does so by itself.
                alone.add(name)
                order = {name: order[name]} | order
            else:
                # Without even the first trace, as under --quiet, nothing tells what a host has left unread.
                reads = dict.fromkeys(order, Reads.FLAKE) | dict(sorted(traces))
                return dict(zip(order, answers, strict=False)), reads
