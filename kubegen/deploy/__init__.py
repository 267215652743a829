"""Take a change through the nodes in a safe order. docs/python.md describes `__all__`."""

from kubegen.deploy.options import DeployOptions
from kubegen.deploy.outline import Plan
from kubegen.deploy.prepare import deploy, plan

__all__ = ["DeployOptions", "Plan", "deploy", "plan"]
