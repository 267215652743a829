"""Write the archive for `support`, with what a fixed list of commands prints."""

import io
import json
import os
import re
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import chain
from pathlib import Path

import kubegen
from kubegen.cluster import Node
from kubegen.errors import KubegenError
from kubegen.inventory import encrypted
from kubegen.operation import Log, Operation, begin, select
from kubegen.project import Project
from kubegen.ssh import survey
from kubegen.ssh.host import Host, parse_report, with_helpers
from kubegen.status.censor import Censor, outline
from kubegen.status.report import status

_JOURNAL = "journalctl --no-pager --output=short-iso --lines=2000"
_UNITS = ("kubelet", "kube-proxy", "kube-apiserver", "kube-controller-manager", "kube-scheduler")

# None of these reads a key file, an environment, a process's arguments, an object's body or a pod's log.
ON_EACH_NODE = {
    "node": "cat /etc/kubegen/node /etc/os-release; readlink /run/{booted,current}-system; uname -a; uptime",
    "health": "kubegen-health",
    "units": "systemctl list-units --all --no-pager --type=service,timer,target",
    "timers": "systemctl list-timers --all --no-pager",
    "clock": "date --iso-8601=seconds; timedatectl",
    "disks": "df --human-readable; df --inodes",
    "load": "head -n 30 /proc/meminfo /proc/pressure/*",
    "processes": "ps -e -o pid,user,stat,pcpu,rss,etime,comm",
    "network": "ip -details address; ip -4 route; ip -6 route; ss --listening --tcp --udp --numeric",
    "firewall": "nft list ruleset; command -v iptables-save && iptables-save && ip6tables-save",
    "containers": "crictl pods; crictl ps --all; crictl images",
    "journal/kernel": f"{_JOURNAL} --dmesg",
    "journal/kubegen": f"{_JOURNAL} --unit='kubegen-*'",
}
_OF_ETCD = ("member list", "endpoint status", "alarm list")
ON_EACH_MEMBER = {"etcd": "; ".join(f"kubegen-etcd ctl {what} -w table" for what in _OF_ETCD)}
_KINDS = "pods deployments daemonsets statefulsets services endpointslices leases persistentvolumes"
_KINDS += " persistentvolumeclaims apiservices certificatesigningrequests"
ON_ONE_CONTROL_PLANE = {
    "ready": "kubegen-kubectl get --raw='/readyz?verbose'",
    "nodes": "kubegen-kubectl get nodes --output=wide; kubegen-kubectl describe nodes",
    "events": "kubegen-kubectl get events --all-namespaces --sort-by=.lastTimestamp",
    **{kind: f"kubegen-kubectl get {kind} --all-namespaces --output=wide" for kind in _KINDS.split()},
}

# These programs handle pods, whose probes and failures may print a Secret.
_NEAR_PODS = re.compile(r"/journal/(kubelet|containerd|k3s|kube-apiserver|kube-controller-manager)\.txt$")
_REMOVED = "Keys, tokens, logins, and the values in the repository's encrypted files read [removed] here.\n"
_SEARCHED = "So do the values of the cluster's Secrets.\n"
_CUT = (
    "The cluster's Secrets could not be read. So in the logs of the programs that handle pods, "
    "each line is cut to the part that cannot quote one.\n"
)
_UNSEARCHED = "The cluster's Secrets could not be read, so the logs may hold their values.\n"


def write(project: Project, names: Sequence[str], output: Path, log: Log, *, whole_logs: bool) -> Path:
    keyring = project.keys()
    nodes = select(keyring.cluster, names)
    title = f"{keyring.cluster.name}-support-{keyring.now:%Y%m%dT%H%M%SZ}"
    file = output / f"{title}.tar.gz" if output.is_dir() else output
    if file.exists():
        raise KubegenError(f"{file} exists", "Choose another name.")
    with begin(keyring, (), log, lock=False) as operation:
        hosts = [operation.host(node).anew for node in nodes]  # Each is asked once, so none stays open.
        answers = survey.ask_all(hosts, lambda host: _collect(host, _commands(operation, host.node)))
        folders = {f"nodes/{node.name}": answer for node, answer in answers}
        for _, answer in survey.ask_all(operation.api.hosts[:1], lambda h: _collect(h, ON_ONE_CONTROL_PLANE)):
            folders["cluster"] = answer
        texts = dict(_files(folders, log))
        texts["status.json"] = _status(project, names)
        # This comes last, so that it knows every Secret that the texts could hold.
        censor = _censor(operation)
        knows_secrets = _learn_secrets(censor, operation)
    note = _SEARCHED if knows_secrets else _UNSEARCHED if whole_logs else _CUT
    if not (knows_secrets or whole_logs):
        texts |= {name: outline(text) for name, text in texts.items() if _NEAR_PODS.search(name)}
        texts = {name: text for name, text in texts.items() if not name.startswith("cluster/")}
    if not knows_secrets:
        log(f"warning: {note.strip()}" + ("" if whole_logs else " --whole-logs keeps all."))
    texts["README.txt"] = _REMOVED + note
    contents = {f"{title}/{name}": censor(text).encode() for name, text in texts.items()}
    _pack(file, contents, keyring.now.timestamp())
    return file


def _commands(operation: Operation, node: Node) -> dict[str, str]:
    units = (*_UNITS, "containerd", operation.distribution.etcd_unit)
    journals = {f"journal/{unit}": f"{_JOURNAL} --unit={unit}" for unit in units}
    return ON_EACH_NODE | journals | (ON_EACH_MEMBER if node.runs_etcd else {})


def _status(project: Project, names: Sequence[str]) -> str:
    try:
        fields = asdict(status(project, names))
    except KubegenError as error:  # The archive is most needed when things fail.
        fields = {"error": str(error)}
    return json.dumps({"kubegen": kubegen.__version__, **fields}, indent=2, default=str)


def _collect(host: Host, commands: Mapping[str, str]) -> dict[str, str]:
    text, limit = with_helpers("support", "report"), 30 * len(commands)
    outputs = parse_report(host.run(text, *chain(*commands.items()), timeout=limit, retry=False))
    return {name: f"$ {command}\n{outputs[name]}" for name, command in commands.items()}


def _files(folders: Mapping[str, dict[str, str] | KubegenError], log: Log) -> Iterator[tuple[str, str]]:
    for folder, texts in folders.items():
        if isinstance(texts, KubegenError):
            log(f"Left out: {texts.message}")
            texts = {"error": texts.message}
        yield from ((f"{folder}/{name}.txt", f"{text}\n") for name, text in texts.items())


def _censor(operation: Operation) -> Censor:
    censor = Censor()
    for node in operation.cluster.nodes:
        with suppress(KubegenError):  # It has not been rendered yet.
            censor.learn_keys(operation.keyring.stored_files(node))
    store = operation.keyring.store
    censor.learn_files(filter(None, map(store.read, store.paths(encrypted.FOLDER))))
    return censor


def _learn_secrets(censor: Censor, operation: Operation) -> bool:
    # Helm's records are large, and no program logs one.
    selection = ("--all-namespaces", "--field-selector=type!=helm.sh/release.v1")
    try:
        censor.learn_secrets(operation.api.items("secrets", *selection))
    except KubegenError:
        return False
    return True


def _pack(file: Path, contents: Mapping[str, bytes], now: float) -> None:
    descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with os.fdopen(descriptor, "wb") as stream, tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, content in sorted(contents.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(content), int(now)
            archive.addfile(entry, io.BytesIO(content))
