"""`reboot`: drains and reboots nodes, in a safe order."""

from collections.abc import Iterator
from contextlib import contextmanager

from kubegen.deploy import ordering
from kubegen.deploy.prepare import Request
from kubegen.deploy.rollout import Rollout
from kubegen.deploy.steps import Step, Steps
from kubegen.errors import KubegenError
from kubegen.operation import preflight
from kubegen.operation.context import Say, begin, keyring_of, select
from kubegen.project import Project


@contextmanager
def prepare(project: Project, request: Request, say: Say, *, if_needed: bool = False) -> Iterator[Rollout]:
    keyring, options = keyring_of(project), request.options
    nodes = select(keyring.cluster, request.names, request.without)
    with begin(keyring, nodes, say, lock=not request.dry_run) as operation:
        preflight.identified(operation, nodes)
        preflight.require(preflight.deployed(operation, nodes))
        if not operation.api_ready and not options.allow_downtime:
            remedy = "Run `kubegen status` for details. --allow-downtime reboots them as they are."
            raise KubegenError("no API server is ready, so no node can be drained", remedy)
        objects = operation.node_objects()
        maker = Steps(operation, objects, rollback=options.rollback)
        steps = [
            Step(node) if if_needed and not operation.seen[node.name].reboot_reason else maker.rebooting(node)
            for node in nodes
        ]
        yield Rollout(operation, ordering.stages(operation, steps, options), options, objects)
