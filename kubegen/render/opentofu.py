"""`Cluster` to the files under tofu/."""

from kubegen.cluster import Cluster
from kubegen.providers.digitalocean import resources as dns
from kubegen.providers.openstack import resources as openstack
from kubegen.providers.proxmox import resources as proxmox

FOLDER = "tofu"
_IGNORED = b"""\
.terraform/
.terraform.tfstate.lock.info
*.tfstate
*.tfstate.*
*.tfplan
*.tfvars
*.tfvars.json
crash*.log
"""


def files(cluster: Cluster) -> dict[str, bytes]:
    provider, zones = cluster.spec.provider, cluster.spec.dns
    made = {}
    if provider and provider.openstack:
        made["openstack"] = openstack.file(cluster, provider.openstack)
    if provider and provider.proxmox:
        made["proxmox"] = proxmox.file(cluster, provider.proxmox)
    if zones and zones.digitalocean:
        made["dns"] = dns.file(cluster, zones.digitalocean)
    result = {f"{FOLDER}/{name}.tf.json": file.dump() for name, file in made.items()}
    return result and result | {f"{FOLDER}/.gitignore": _IGNORED}
