"""Pods keep data in folders on the old nodes, and would start on empty ones just as well."""

from collections.abc import Iterator

from kubegen.errors import Problem
from kubegen.inventory.types.freeform import Json
from kubegen.migrate.data.objects import Objects, full_name
from kubegen.operation import Operation, volumes
from kubegen.ssh.host import titled
from kubegen.support.waiting import parallel_map

_PRESENT = titled("folders", """for folder; do [[ ! -e $folder ]] || printf '%s\\0' "$folder"; done""")
# The system itself fills these.
_SYSTEM_PATHS = ("/dev/", "/proc/", "/run/", "/sys/", "/tmp/", "/var/log/", "/var/run/", "/var/lib/kubelet/")


def check_host_paths(operation: Operation, objects: Objects) -> Iterator[Problem]:
    nodes = {node.name: node for node in operation.cluster.nodes if node.runs_kubelet}
    if not (wanted := list(_host_paths(objects))):
        return
    paths = sorted({path for _, path, _ in wanted})
    hosts = map(operation.host, nodes.values())
    outputs = parallel_map(lambda host: host.run(_PRESENT, *paths).decode().split("\0"), hosts)
    present = dict(zip(nodes, outputs, strict=True))
    for user, path, only_on in wanted:
        # A pod that is tied to a node which does not exist waits, and loses nothing.
        candidates = sorted(nodes.keys() & (only_on or nodes))
        if candidates and not any(path in present[name] for name in candidates):
            where = f"{candidates[0]} lacks" if only_on else "no node has"
            remedy = "Copy that folder from the old node, or create it if it may be empty."
            yield Problem(f"{user} would start on an empty {path}, which {where}", remedy)


def _host_paths(objects: Objects) -> Iterator[tuple[str, str, set[str]]]:
    """Yield what uses each folder, its path, and the nodes to which that is tied."""
    for volume in objects.of_kind("PersistentVolume"):
        if folder := volume["spec"].get("hostPath"):
            yield f"the volume {full_name(volume)}", folder["path"], set(volumes.hosts(volume))
    for pod in filter(_is_rescheduled, objects.of_kind("Pod")):
        spec = pod["spec"]
        mounts = (mount for container in spec["containers"] for mount in container.get("volumeMounts", ()))
        writable = {mount["name"] for mount in mounts if not mount.get("readOnly")}
        tied = set(filter(None, [spec.get("nodeSelector", {}).get("kubernetes.io/hostname")]))
        for volume in (volume for volume in spec.get("volumes", ()) if volume["name"] in writable):
            folder = volume.get("hostPath")
            is_created = folder and folder.get("type", "") in ("", "DirectoryOrCreate", "FileOrCreate")
            if is_created and not f"{folder['path']}/".startswith(_SYSTEM_PATHS):
                yield f"the pod {full_name(pod)}", folder["path"], tied


def _is_rescheduled(pod: Json) -> bool:
    # A DaemonSet is made to start on new nodes, and a static pod stays behind.
    owners = pod["metadata"].get("ownerReferences", ())
    return any(owner["kind"] not in ("DaemonSet", "Node") for owner in owners)
