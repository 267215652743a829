"""Refuses policies, tunnels and load balancers where the rest of the inventory keeps them from working."""

from kubegen.inventory.loading import Inventory
from kubegen_node.versions import Version

# From this version on, the API server can list the LoadBalancer Services alone.
_OLDEST_FOR_BALANCER = Version(1, 31)


def check(inventory: Inventory, version: Version) -> None:
    if not any(inventory.source.lost(*at) for at in (("distribution",), ("network", "cni"))):
        _network(inventory)
        _load_balancer(inventory, version)
    for host, registry in inventory.spec.registries.items():
        if host == "*" and registry.credentials_file:
            at, remedy = ("registries", host, "credentialsFile"), "Put it under the mirror's own host."
            inventory.source.error(at, "every registry would be sent this password", remedy)


def _network(inventory: Inventory) -> None:
    spec, source = inventory.spec, inventory.source
    for key, given in (("policy", spec.network.policy is not None), ("tunnel", spec.network.tunnel)):
        if given and spec.cni == "none":
            source.error(("network", key), "a pod network of your own has its own setting", "Remove it.")
    if spec.network.reachable_from and not spec.kube_proxy.enable:
        remedy = "Remove it, and close the pods with the policies of whatever replaces kube-proxy."
        message = "without kube-proxy, kubegen cannot close the pods"
        source.error(("network", "reachableFrom"), message, remedy)
    if spec.network.policy is False and spec.cni == "cilium":
        remedy = "Remove it, or set `policyEnforcementMode` in `addons.cilium.values`."
        source.error(("network", "policy"), "Cilium enforces NetworkPolicy", remedy)


def _load_balancer(inventory: Inventory, version: Version) -> None:
    spec, source, at = inventory.spec, inventory.source, ("addons", "loadBalancer")
    if not spec.addons.load_balancer:
        return
    if spec.kube_proxy.settings.get("mode") == "ipvs":
        remedy = "Choose another mode of kube-proxy, or use `addons.metallb`."
        source.error(at, "with IPVS, every node would take the other nodes' addresses for its own", remedy)
    if version < _OLDEST_FOR_BALANCER:
        source.error(at, f"this needs Kubernetes {_OLDEST_FOR_BALANCER}", "Upgrade first.")
