"""Remove what a cluster has put on this machine: its pods, mounts, links, routes and rules. Volumes stay."""

import json
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from kubegen_node import process, settings, systemd
from kubegen_node.k3s import STATE
from kubegen_node.network import peers
from kubegen_node.network.links import ROUTE_MARK
from kubegen_node.process import Refusal

_CTR = ("ctr", "--namespace=k8s.io")
_LINKS = re.compile(r"cni0|kubegen[46]|kubegen-wg[01]|kube-ipvs0|(flannel|cilium_|lxc_health).*")
_TABLES = re.compile(r"(?m)^table (\S+) ((?:kube-proxy|kubegen-|cni_|flannel-)\S*)$")
_CHAINS = re.compile(r"[ :](KUBE-|CNI-|CILIUM_|FLANNEL-|kubegen-nodes)")


def main(*arguments: str) -> str | None:
    facts = settings.facts()
    match arguments:
        case ("stop", *key_files):
            stop(Path(facts["KEY_DIR"], file) for file in key_files)
            return None
        case ("remove", suffix):
            return remove(Path(facts["KEY_DIR"]), suffix, cilium=facts.get("CNI") == "cilium")
    raise Refusal("usage: kubegen-node clean stop KEY-FILE... | remove SUFFIX")


def stop(key_files: Iterable[Path]) -> None:
    """Stop the services, and delete their keys so that none starts again, not even after a reboot."""
    for file in key_files:
        file.unlink(missing_ok=True)
    # A stop returns before the units that follow it have stopped, unless they are named too.
    patterns = ("kubegen-*", "kube-*", "kubelet.service", "etcd.service", "k3s.service")
    process.run("systemctl", "stop", "kubernetes.target", *systemd.units("active,activating", *patterns))


def remove(key_dir: Path, suffix: str, *, cilium: bool) -> str:
    """Clean up after `stop`. Return where k3s' data are now, since they are only renamed with `suffix`."""
    # Only the services' own paths have all the tools that made these things.
    for unit in ("kube-proxy", "kubelet", "containerd", "k3s"):
        if found := re.search(r'(?:^|[" ])PATH=([^" ]+)', systemd.value(unit, "Environment")):
            os.environ["PATH"] += f":{found[1]}"
    moved = ""
    if shutil.which("k3s-killall.sh"):
        moved = _remove_k3s(suffix)
    elif Path("/var/lib/kubelet").exists() and shutil.which("ctr"):
        _remove_pods()
    empty("/var/lib/kubelet", "/var/log/pods", "/var/log/containers")
    _remove_network()
    _delete(*Path("/etc/cni/net.d").glob("*cilium*") if cilium else ())
    _delete(Path("/var/lib/kubegen-etcd/was-member"), key_dir / ".before", key_dir / ".join-only")
    return moved


def empty(*folders: str | Path) -> None:
    """Delete what is in these folders, but nothing while anything is mounted there: it could be a volume."""
    for folder in map(Path, folders):
        for mount in _mounts_in(folder):
            process.capture("umount", "--lazy", mount)
        if _mounts_in(folder):
            raise Refusal(f"cannot unmount all that is in {folder}")
        _delete(*folder.glob("*"))


def without_cluster_rules(saved: str) -> str | None:
    """Return the output of iptables-save without the cluster's chains, or None if it has none."""
    lines = [line for line in saved.splitlines() if not _CHAINS.search(line)]
    return "\n".join([*lines, ""]) if _CHAINS.search(saved) else None


def _mounts_in(folder: Path) -> list[Path]:
    """The innermost come first."""
    listed = json.loads(process.run("findmnt", "--json", "--list", "--output=TARGET"))["filesystems"]
    mounts, top = (Path(mount["target"]) for mount in listed), folder.resolve()
    return sorted((mount for mount in mounts if top in mount.parents), reverse=True)


def _delete(*paths: Path) -> None:
    process.run(
        "xargs", "--null", "rm", "-rf", "--one-file-system", "--", stdin=b"\0".join(map(bytes, paths))
    )


def _remove_k3s(suffix: str) -> str:
    # It would also withdraw the routes that this host offers to a tailnet.
    process.run("k3s-killall.sh", env={"BASH_FUNC_tailscale%%": "() { :; }"})
    moved = str((STATE / "db").rename(STATE.parent / f"db.{suffix}")) if (STATE / "db").exists() else ""
    agent, configuration = STATE.parent / "agent", Path("/etc/rancher/k3s")
    empty(STATE, agent, "/etc/rancher/node")
    _delete(agent, configuration / "k3s.yaml", *configuration.glob("config.yaml.d/10-kubegen-*"))
    _delete(Path("/run/kubegen-k3s"))
    return moved


def _remove_pods() -> None:
    """containerd may run other things too, and those stay."""
    process.run("systemctl", "start", "containerd")
    for kind, *force in (("tasks", "--force"), ("sandboxes", "--force"), ("containers",)):
        for row in process.output(*_CTR, kind, "list").splitlines()[1:]:
            process.capture(*_CTR, kind, "delete", *force, row.split()[0])
    if process.output(*_CTR, "tasks", "list", "--quiet"):
        raise Refusal("some containers do not stop")
    if set(process.run("ctr", "namespaces", "list", "--quiet").split()) <= {"k8s.io"}:
        for action in (("kill", "--signal=KILL"), ("stop",), ("reset-failed",)):  # its shims would outlive it
            process.run("systemctl", *action, "containerd")
        empty("/run/containerd", "/var/lib/containerd")


def _remove_network() -> None:
    for namespace in Path("/run/netns").glob("cni-*"):
        process.run("ip", "netns", "delete", namespace.name)
    for link in list(Path("/sys/class/net").iterdir()):
        if _LINKS.fullmatch(link.name) and link.exists():  # one end of a pair takes the other along
            process.run("ip", "link", "delete", link.name)
    for family in ("-4", "-6"):
        process.capture("ip", family, "route", "flush", "protocol", ROUTE_MARK)
        process.capture("ip", family, "rule", "delete", "priority", ROUTE_MARK, "table", ROUTE_MARK)
    for family, table in _TABLES.findall(process.output("nft", "list", "tables")):
        process.run("nft", "delete", "table", family, table)
    for tool in ("iptables", "ip6tables"):
        saved = process.capture(f"{tool}-save")
        if not saved.returncode and (rules := without_cluster_rules(process.text(saved.stdout))):
            process.run(f"{tool}-restore", stdin=rules.encode())
    empty("/run/cni", "/var/lib/cni", "/run/flannel", peers.RUN)
