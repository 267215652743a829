"""Hold the ways to run Kubernetes. The rest of kubegen asks a `Distribution`, and never which one it has."""

from functools import cache

from kubegen.cluster.distribution import Distribution
from kubegen.support import plugins

NAMES = ("kubernetes", "k3s")


@cache
def named(name: str) -> Distribution:
    distribution: Distribution = plugins.subclass(f"{__name__}.{name}", Distribution)()
    return distribution
