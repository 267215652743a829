"""`reboot`: drains and reboots nodes, in a safe order."""

from contextlib import nullcontext

from kubegen.deploy import DeployOptions, Plan
from kubegen.deploy.rollout import Rollout, Watch
from kubegen.deploy.steps import Step, Steps
from kubegen.errors import KubegenError
from kubegen.operation import preflight
from kubegen.operation.context import Say, begin, keyring_of, select
from kubegen.project import Project


def reboot(
    project: Project, options: DeployOptions, say: Say, watch: Watch = nullcontext, *, if_needed: bool = False
) -> Plan:
    keyring = keyring_of(project)
    nodes = select(keyring.cluster, options.names, options.without)
    with begin(keyring, nodes, say, lock=not options.dry_run) as operation:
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
        return Rollout.of(operation, steps, options, objects).carry_out(watch)
