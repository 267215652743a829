"""Drain and reboot nodes, in a safe order."""

from kubegen.deploy import DeployOptions, Plan
from kubegen.deploy.rollout import Rollout, Watch, on_deployed
from kubegen.deploy.steps import Planner, Step
from kubegen.errors import SEE_STATUS, KubegenError
from kubegen.operation import Log
from kubegen.project import Project


def reboot(project: Project, options: DeployOptions, log: Log, watch: Watch, *, if_needed: bool) -> Plan:
    with on_deployed(project, options, log) as (operation, nodes):
        if not operation.api_ready and not options.allow_downtime:
            remedy = f"{SEE_STATUS} --allow-downtime reboots them as they are."
            raise KubegenError("no API server is ready, so no node can be drained", remedy)
        planner = Planner(operation, operation.node_objects(), options)
        steps = [
            Step(machine.node) if if_needed and not machine.reboot_reason else planner.rebooting(machine.node)
            for machine in operation.machines_for(nodes)
        ]
        return Rollout.ordered(planner, steps).execute(watch)
