"""Run upstream's programs, each as a systemd unit."""

from collections.abc import Collection, Sequence

from kubegen.cluster import Cluster, Node, ports
from kubegen.cluster.distribution import Distribution
from kubegen.inventory.loading import Inventory
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.types.freeform import Json, Verbatim
from kubegen.support import tables
from kubegen_node.versions import Version


class Kubernetes(Distribution):
    catalogue = "keys/catalogue"
    pod_networks = ("routed", "cilium", "none")
    builds_from_source = True
    builds_dns_image = True
    assigns_pod_ranges = False
    etcd_unit = "etcd"
    embeds_etcd = False
    snapshots = (tables.DEFAULTS["snapshotDir"], "etcd-*.db")
    extends_cas = True
    if_ca_expires = "`kubegen keys renew` extends it, with the same key."
    if_ca_is_early = "`kubegen keys renew` gives it new dates, with the same key."
    to_defragment = "Run `kubegen etcd defragment`."

    def check(self, inventory: Inventory, version: Version) -> None:
        if (source := inventory.source).has(("k3s",)):
            source.error(("k3s",), "these settings are for k3s", "Set `distribution: k3s`, or remove them.")

    def components(self, spec: Spec, node: Node) -> dict[str, bool]:
        return {
            "etcd": node.runs_etcd,
            "kube-apiserver": node.is_control_plane,
            "kube-controller-manager": node.is_control_plane,
            "kube-scheduler": node.is_control_plane,
            "kubelet": node.runs_kubelet,
            "kube-proxy": node.runs_kubelet and spec.kube_proxy.enable,
            "coredns": node.runs_kubelet and spec.addons.coredns,
        }

    def shared_options(self, cluster: Cluster) -> Json:
        runtime = Verbatim(
            apiVersion="node.k8s.io/v1", kind="RuntimeClass", handler="nvidia", metadata={"name": "nvidia"}
        )
        spec, has_gpu = cluster.spec, any(node.settings.gpu for node in cluster.nodes)
        balancer = spec.addons.load_balancer and {"enable": True, "hostPorts": ports.of_hosts(cluster)}
        return {
            "network-policy": {"enable": spec.runs_kube_router},
            "load-balancer": balancer,
            "etcd": {"version": str(cluster.etcd_version)},
            "kube-proxy": {"settings": Verbatim(spec.kube_proxy.settings)},
            "manifests": {"objects": {"kubegen-nvidia": has_gpu and [runtime]}},
        }

    def kubelet_options(self, settings: Json) -> Json:
        return {"kubelet": {"settings": settings}}

    def images(self, spec: Spec) -> Collection[str]:
        return tables.CONSTANTS["localStorage"]["images"].values() if spec.addons.local_storage.enable else ()

    def local_api(self, control_planes: Sequence[Node]) -> tuple[str, int]:
        if len(control_planes) == 1:
            return str(control_planes[0].address), tables.port("api")
        return "127.0.0.1", tables.port("api-balancer")

    def restarts_etcd(self, changed: Collection[str]) -> bool:
        table = tables.read(self.catalogue)
        entries = (*table["leaves"].values(), *table["copies"].values())
        own = {entry["path"] for entry in entries if "etcd" in entry["for"]}
        return any({path, path.removesuffix(".pem").removesuffix("-key")} & own for path in changed)
