import re
from typing import Annotated

from kubegen.inventory.sections.providers import MachineKeys, ProviderKeys, ProviderName, refusals
from kubegen.inventory.types.section import Section, key
from kubegen.inventory.types.sizes import DiskGiB, MemoryMiB
from kubegen.inventory.types.values import Bool, Invalid, Many, matching, number, scalar

_tag = matching(r"[a-z0-9_][a-z0-9_+.-]*", "a tag", "Use lower-case letters, digits, `_`, `+`, `.` and `-`.")
VmId = Annotated[int, number(100, 999_999_999)]


def _https_url(value: str) -> str:
    if not re.fullmatch(r"https://([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?/?", value, re.ASCII):
        # The value is not repeated, since it may hold a password.
        message = "this is not an https URL of a host alone"
        raise Invalid(message, "Write it like https://pve.example.org:8006.")
    return value


_iso = matching(
    r"(?i)[a-z][a-z0-9_.-]+:iso/[^\x00-\x1f]+", "an ISO's id", "Write it like local:iso/nixos.iso."
)


class Bridges(Section):
    public: ProviderName | None = key(None, "The bridge for nodes with `machine.public`.")
    private: ProviderName = key("vmbr0", "For the others.")


class Template(Section):
    shorthand = ("id", "integer")

    id: VmId = key(..., "The template's VM id.")
    host: ProviderName | None = key(None, "The Proxmox host that has the template; by default each VM's own.")


class Vm(MachineKeys):
    required = ("host",)

    host: ProviderName | None = key(None, "Proxmox: the host that runs the VM.")
    cores: Annotated[int, number(1, 1024)] | None = key(None, "Proxmox: CPU cores; 2 by default.")
    memory: MemoryMiB | None = key(None, "Proxmox: memory; `4GiB` by default.")
    disk: DiskGiB | None = key(None, "Proxmox: the disk's size; `32GiB` by default.")
    installer: Bool | None = key(
        None, "Proxmox: whether `iso` is attached; by default until `install` has run."
    )
    tags: Many[Annotated[str, _tag]] = key((), "Proxmox: tags beside the cluster's name and the role.")


class Proxmox(ProviderKeys):
    """A Proxmox VE cluster."""

    machine = Vm
    refused = refusals("PROXMOX_VE_API_TOKEN", "password", "token", "apiToken")

    endpoint: Annotated[str, scalar(_https_url)] = key(..., "The API's URL.")
    storage: ProviderName = key("local-lvm", "The storage that holds the VMs' disks.")
    iso: Annotated[str, _iso] | None = key(None, "The installer that new VMs boot.")
    template: Template | None = key(None, "In place of `iso`: a template with cloud-init, or just its id.")
    bridges: Bridges = key(Bridges, "The VMs' bridges.")
