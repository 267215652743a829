"""Tell whether this checkout lacks something that was deployed, and record each deployment.

The record is a file on the members and control planes. It outlasts a rollback, and needs no API.
"""

import hashlib
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field

from kubegen.cluster import lock
from kubegen.cluster.lock import Lock, Stored
from kubegen.errors import KubegenError, Problem
from kubegen.operation.context import Operation
from kubegen.operation.probe import DEPLOYED
from kubegen.project import Project, git
from kubegen.ssh.host import script
from kubegen.support.waiting import parallel_map

_FILES_AT_MOST = 100
_ON_PURPOSE = "`kubegen rollback` goes back on purpose, and `deploy --allow-behind` deploys this as it is."


class Deployment(Stored):
    format: Literal[1] = 1
    cluster: str | None
    number: int
    """It rises with each deployment, so that a machine that was away does not count."""
    serial: int
    commit: Annotated[str, Field(pattern=r"^[0-9a-f]+$")] | None
    uncommitted: dict[str, str]
    """This has the id of each file that differed from that commit."""
    clone: str


@dataclass(frozen=True)
class Checkout:
    project: Project
    own: Deployment
    last: Deployment | None

    @classmethod
    def read(cls, project: Project, operation: Operation) -> Self:
        locked, folder = project.lock(), project.flake
        assert locked
        last = max(_records(operation, locked), key=lambda record: record.number, default=None)
        commit = git.head(folder)
        changed = git.uncommitted(folder, _FILES_AT_MOST) if commit else {}
        own = Deployment(
            cluster=locked.id,
            number=last.number if last else 0,
            serial=locked.state.serial,
            commit=commit,
            uncommitted={path: key for path, key in changed.items() if not path.endswith(lock.FILE)},
            clone=hashlib.sha256(f"{socket.gethostname()}:{folder.resolve()}".encode()).hexdigest()[:16],
        )
        return cls(project, own, last)

    def problems(self, operation: Operation) -> Iterator[Problem]:
        """Yield why this checkout is behind. The serial also tells of what other tools have deployed."""
        serial = operation.api.recorded("serial") if operation.api_ready else None
        own, last, folder = self.own, self.last, self.project.flake
        behind, pull = "this checkout is behind the cluster", f"Run `git pull`. {_ON_PURPOSE}"
        if own.commit and git.is_shallow(folder):
            pull = f"This clone is shallow: run `git fetch --unshallow`, and `git pull`. {_ON_PURPOSE}"
        serial = serial or (last.serial if last else 0)
        if last and last.commit and own.commit and not git.has_ancestor(folder, last.commit):
            yield Problem(f"{behind}: it lacks the commit {last.commit[:12]}, which was deployed", pull)
        elif last and last.clone != own.clone and (lacking := self._lacking()):
            message = f"{behind}: it lacks a change to {lacking[0]} that was deployed before it was committed"
            yield Problem(message, f"Have it committed and pushed. {pull}")
        elif serial > own.serial and not self._has_undone(serial):
            remedy = pull if own.commit else f"Get the newer inventory and lock. {_ON_PURPOSE}"
            yield Problem(f"{behind}: it has serial {own.serial}, and the cluster {serial}", remedy)

    def _has_undone(self, serial: int) -> bool:
        """Return whether this clone has had that serial, in a reverted commit or in its own deployment."""
        own, last = self.own, self.last
        if own.commit and last and last.clone == own.clone and last.serial >= serial:
            return True
        return bool(own.commit) and git.once_had(self.project.out / lock.FILE, f'"serial": {serial},')

    def _lacking(self) -> list[str]:
        if not (self.last and self.last.commit and self.last.uncommitted and self.own.commit):
            return []
        known = git.contents_since(self.project.flake, self.last.commit) | set(self.own.uncommitted.values())
        return [path for path, key in self.last.uncommitted.items() if key not in known]

    def record(self, operation: Operation) -> None:
        """Record this checkout. One without git passes the last commit on, so clones are held to that."""
        own = self.own.model_copy(update={"commit": self.own.commit or (self.last and self.last.commit)})
        if own != self.last:
            own = own.model_copy(update={"number": own.number + 1})
        text = own.model_dump_json()
        stale = (m for m in operation.core if not m.error and m.deployed != text)
        hosts = (operation.host(machine.node) for machine in stale)
        parallel_map(lambda host: host.run(script("files"), "replace", DEPLOYED, stdin=text.encode()), hosts)


def _records(operation: Operation, locked: Lock) -> Iterator[Deployment]:
    # A machine that has been reset, or has served another cluster, may still have one.
    for machine in (machine for machine in operation.machines.values() if machine.deployed and machine.cas):
        try:
            record = Deployment.model_validate_json(machine.deployed)
        except ValueError:
            message = f"cannot read {DEPLOYED} on {machine.name}"
            raise KubegenError(message, "A newer kubegen may have written it. Upgrade kubegen.") from None
        if record.cluster == locked.id:
            yield record
