"""Checks etcd's quota, the uploads of its snapshots, and the metrics against the rest of the inventory."""

from itertools import chain

from kubegen.cluster import program_settings
from kubegen.inventory.loading import Inventory
from kubegen.support import tables

_ADVISED_QUOTA = 8 * 2**30
_UPLOAD = ("etcd", "snapshots", "upload")


def check(inventory: Inventory) -> None:
    spec = inventory.spec
    if spec.etcd.quota:
        _quota(inventory, spec.etcd.quota)
    if spec.etcd.snapshots.upload:
        _recipients(inventory, written=bool(spec.etcd.snapshots.upload.recipients))
    if spec.metrics:
        _metrics(inventory)


def _quota(inventory: Inventory, quota: int) -> None:
    etcd, source = program_settings.of_cluster(inventory)["etcd"], inventory.source
    if "quota-backend-bytes" in etcd.flags:
        etcd.error("--quota-backend-bytes", "`etcd.quota` sets this too", "Keep one of them.")
    if quota > _ADVISED_QUOTA:
        remedy = "A member needs as much memory, and its snapshots and defragmentations take longer."
        source.warn(("etcd", "quota"), "the etcd project advises at most 8GiB", remedy)


def _recipients(inventory: Inventory, *, written: bool) -> None:
    source, keys, at = inventory.source, inventory.spec.keys, (*_UPLOAD, "recipients")
    if not (written or keys.recipients or source.lost(*at) or source.lost("keys")):
        source.error(_UPLOAD, "nobody could decrypt the uploads", "Add `recipients`, with your public key.")
    elif not (keys.recipients or keys.store or source.lost("keys")):
        message = "no upload can be restored without the key store, which is only on this machine"
        remedy = (
            "Set `keys.recipients` to keep it in the repository, or `keys.store` to a place that you back up."
        )
        source.warn(_UPLOAD, message, remedy)
    for node in inventory.nodes:
        if node.settings.ssh.host_key in inventory.attachments.upload_recipients:
            message = f"with its host key among the recipients, {node.name} could read every upload"
            source.error(at if written else _UPLOAD, message, "Give `recipients` the operators' keys alone.")


def _metrics(inventory: Inventory) -> None:
    programs = program_settings.of_cluster(inventory)
    for entry in (entry for entry in tables.PORTS.values() if "scrapedAt" in entry):
        program = programs[entry["program"]]
        name, value = program.given(*chain(*entry["movedBy"].values()))
        if value is not None:
            program.error(name, "`metrics` decides where it listens", "Keep one of them.")
