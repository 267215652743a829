"""Stand-in machines, behind the one function that starts ssh. Only the lock's script really runs."""

import base64
import hashlib
import json
import re
import shlex
import shutil
import subprocess
import time
from dataclasses import asdict, dataclass, field, replace
from types import SimpleNamespace

from kubegen.deploy import trial
from kubegen.nix import building, hosts
from kubegen.nix.preview import Preview, System
from kubegen.pki.store import archive
from kubegen.project import Project
from kubegen.render import output
from kubegen.snapshots import bolt
from kubegen.support import process
from kubegen_node.changes import Change
from kubegen_node.etcd.client import Member, Status
from kubegen_node.probe import Report
from kubegen_node.trial.rules import Poll
from tests.site import described
from tests.unit.operate.world import KEY, LOGIN

MARKER = b"kubegen: connected\n"
RELEASE = "VERSION_ID=26.11"


class Failed(Exception):
    """A command's last words, and its status."""


@dataclass
class Box:
    name: str
    address: str
    plane: bool
    keys: dict
    facts: dict = field(default_factory=dict)
    reachable: bool = True
    drops: int = 0
    """How many of the next connections end at once."""
    etcd_up: bool = True
    can_lock: bool = True
    sessions: list = field(default_factory=list)
    system: str = "old"
    earlier: list = field(default_factory=lambda: ["older"])
    """The generations before that one."""
    boots: int = 0
    says: dict = field(default_factory=dict)
    """What probe.sh reports beyond the usual."""
    reports: dict = field(default_factory=dict)
    """The same for `kubegen-node probe`."""
    changes: dict = field(default_factory=dict)
    """The same for `kubegen-node changes`."""
    trial: dict = field(default_factory=dict)
    deployed: str = ""

    def drop_connections(self):
        for session in self.sessions:
            session.kill()
            session.wait()


def report(found):
    return b"".join(b"%s %s\n" % (k.encode(), base64.b64encode(v.encode())) for k, v in found.items() if v)


def dumps(answer):
    return json.dumps(asdict(answer)).encode()


def _lines(facts):
    return "\n".join(f"{key}={value}" for key, value in facts.items())


def inventory(planes=3, workers=1, top=""):
    nodes = [f"cp{n}: {{ role: control-plane, address: 192.0.2.{n} }}" for n in range(1, planes + 1)]
    return described(top, *nodes, *(f"w{n}: {{ address: 192.0.2.{100 + n} }}" for n in range(1, workers + 1)))


class Fleet:
    """Healthy, and running an old build of what `site` has rendered. `on` says what happens at an event."""

    def __init__(self, site, monkeypatch):
        self.site, self.events, self.on, self.now = site, [], {}, 0.0
        monkeypatch.setenv("XDG_DATA_HOME", site.environment["XDG_DATA_HOME"])
        monkeypatch.setenv("KUBEGEN_INPUTS", str(site.home / "inputs"))
        for file in site.folder.glob("hosts/*/configuration.nix"):
            file.write_text("{ }")
        keyring = Project.open(site.folder).keys()
        nodes = keyring.cluster.nodes
        self.boxes = {
            n.name: Box(
                n.name, str(n.address), n.is_control_plane, keyring.node_files(n), self.next_facts(n.name)
            )
            for n in nodes
        }
        self.members = {node.name: str(node.address) for node in nodes if node.runs_etcd}
        self.nodes = {node.name: list(map(str, node.pod_ranges)) for node in nodes}
        self.record = {
            "digest": self["cp1"].facts["STATE"],
            "done": self["cp1"].facts["STATE"],
            "problems": {},
        }
        self.dns, self.cordoned, self.volumes = True, set(), []
        self.barred, self.differences, self.metadata = set(), [], {}
        self.report = {"workloads": [], "leftBehind": [], "changedByHand": []}
        self.snapshot, self.snapshots = b"etcd" + hashlib.sha256(b"etcd").digest(), []
        """What a member sends, and the events before each time that it has."""
        self.systems = {}
        """The facts of a system, where they are not those that were rendered."""
        self._start = process.start
        monkeypatch.setattr(bolt, "history", lambda _: ())
        monkeypatch.setattr(process, "stream", self._feed)
        monkeypatch.setattr(process, "start", self._lock_session)
        monkeypatch.setattr(
            hosts, "evaluate", lambda _, nodes, *__: {n.name: self._preview(n.name) for n in nodes}
        )
        monkeypatch.setattr(
            building.Builder, "build_and_copy", lambda builder: self._deliver(builder.systems)
        )
        which = shutil.which
        monkeypatch.setattr(shutil, "which", lambda name: name if name.startswith("nixos-") else which(name))
        real, pause = time.monotonic, time.sleep
        # A trial is followed by a thread, for which time must not leap.
        monkeypatch.setattr(trial, "time", SimpleNamespace(monotonic=real, sleep=lambda _: pause(0.001)))
        monkeypatch.setattr(trial, "_POLL_SECONDS", 0.001)
        monkeypatch.setattr(time, "monotonic", lambda: real() + self.now)
        monkeypatch.setattr(time, "sleep", self._sleep)

    def __getitem__(self, name):
        return self.boxes[name]

    def next_facts(self, name):
        project = Project.open(self.site.folder)
        cluster = project.cluster()
        built = output.build(cluster, project.lock(), project.out)
        everyone = ",".join(f"{node.name}/{node.address}" for node in cluster.nodes)
        facts = {
            "PROTOCOL": "2",
            "NODE": name,
            "CLUSTER": cluster.name,
            "CNI": cluster.spec.cni,
            "RENDERED": built.rendered[name],
            "PEERS": "published" if cluster.node(name).follows else everyone,
            "MEMBERS": ",".join(node.name for node in cluster.etcd_members),
        }
        facts |= dict.fromkeys(("KUBERNETES", "KUBELET"), str(cluster.version))
        planes_own = {
            "STATE": built.lock.state.digest,
            "PUBLISHES": hashlib.sha256(everyone.encode()).hexdigest(),
        }
        return facts | (planes_own if cluster.node(name).is_control_plane else {})

    @property
    def has_quorum(self):
        return sum(self[name].etcd_up for name in self.members if name in self.boxes) > len(self.members) // 2

    def _sleep(self, seconds):
        if seconds >= 1:
            self.now += seconds

    def _event(self, *words):
        self.events.append(event := " ".join(words))
        self.on.pop(event, lambda: None)()

    def _preview(self, name):
        facts = self.next_facts(name)
        system = System("", facts["RENDERED"], "x86_64-linux", "x86_64-linux", "26.11", name, False)
        return Preview(facts, False, LOGIN, system)

    def _deliver(self, systems):
        self.built = sorted(systems)
        self.on.pop("build", lambda: None)()

    def _facts_of(self, box, system):
        return self.systems.get(system, self.next_facts(box.name))

    def _node_program(self, box, command, *words):
        if command == "trial":
            return self._trial(box, *words)
        if command == "changes" and (box.earlier or words[0] != "previous"):
            system, number = (
                (box.earlier[-1], len(box.earlier)) if words[0] == "previous" else (words[0], None)
            )
            return dumps(
                Change(system, self._facts_of(box, system), "26.11", generation=number, **box.changes)
            )
        if command == "clean":
            self._event({"stop": "stop", "remove": "clean"}[words[0]], box.name)
            return b'""'
        return f"The last lines of {box.name}'s unit".encode() if command == "health" else None

    def _trial(self, box, command, *words):
        """The node's side in short. tests/unit/node has the real one."""
        state = box.trial
        if command == "prepare":
            box.trial = json.loads(words[0]) | {"old": (box.system, box.facts, box.says)}
        elif command == "begin":
            box.system, box.facts = state["system"], self._facts_of(box, state["system"])
            box.boots += state["by_reboot"]
            self._event("boot" if state["by_reboot"] else "switch", box.name)
            state["phase"] = "trying"
        elif command == "decide" and state["phase"] == "trying":  # the first verdict stands
            self._end_trial(box, *words)
        elif command == "poll":
            return dumps(Poll(state["phase"], True, str(box.boots)))
        return None

    def _end_trial(self, box, verdict):
        state = box.trial
        if verdict == "keep":
            box.earlier = box.earlier[:-1] if state["generation"] else [*box.earlier, state["old"][0]]
            state["phase"] = "kept"
        elif state["on_failure"] == "undo":
            box.system, box.facts, box.says = state["old"]
            self._event("undo", box.name)
            state["phase"] = "undone"
        else:
            state["phase"] = "left"

    def _box(self, command):
        return next(
            (box for box in self.boxes.values() if box.address == command[-2].partition("@")[2]), None
        )

    def _lock_session(self, command, **options):
        if command[0] != "ssh":
            return self._start(command, **options)
        box, folder = self._box(command), self.site.home / "locks"
        folder.mkdir(exist_ok=True)
        script = f"exec bash -s < <(sed -u 's|/run/kubegen|{folder}/{box.name}|g' 2>/dev/null)"
        refusal = "echo Connection reset >&2; exit 255"
        box.sessions.append(self._start(["bash", "-c", script if box.can_lock else refusal], **options))
        return box.sessions[-1]

    def _feed(self, command, chunks, into=None, **_):
        box, (program, *rest) = self._box(command), chunks
        if not (box and box.reachable):
            return subprocess.CompletedProcess(command, 255, b"", b"No route to host")
        if box.drops:
            box.drops -= 1
            return subprocess.CompletedProcess(command, 255, b"", b"Connection closed by UNKNOWN port 65535")
        words = shlex.split(re.search(r"(?m)^set -- (.*)$", program.decode())[1])
        try:
            answer = self.answer(box, program.decode(), words, b"".join(rest)) or b""
        except Failed as error:
            return subprocess.CompletedProcess(
                command, (*error.args, 1)[1], b"", MARKER + error.args[0].encode()
            )
        if into:
            into.write(answer)
        return subprocess.CompletedProcess(command, 0, answer, MARKER)

    def answer(self, box, text, words, stdin):
        if "report identity" in text:
            return self._probe(box)
        if words and words[0].endswith("kubegen-node"):
            return self._node_program(box, *words[1:])
        if any(word.endswith("/kubegen-differences") for word in words):
            return json.dumps(self.differences).encode()
        if words[:2] == ["kubegen-prune", "list"]:
            return b"[]"
        if words == ["kubegen-report"]:
            return json.dumps(self.report).encode()
        if words[-1:] == ["print"]:
            self.snapshots.append(list(self.events))
            return self.snapshot
        if words[:1] == ["replace"]:
            box.deployed = stdin.decode()
            return None
        if words[:1] == ["if_ready"]:
            if not self._api_ready(box):
                raise Failed("", 75)
            del words[0]
            if words[0] == "apply":
                self.barred |= set(json.loads(stdin)["items"][0]["metadata"]["labels"].values())
            return json.dumps(found).encode() if (found := self._kubectl(*words)) else b""
        if "/var/lib/k0s" in text:
            return b"/var/lib/kubelet\n"
        if words[:1] == ["host"]:
            return f"{words[-2]} has address 10.96.0.1".encode() if self.dns else b""
        if "member list" in " ".join(words):
            return " ".join(f"{self._id(name):x}" for name in self.members).encode()
        if "hashkv" in words:
            return json.dumps([{"HashKV": {"hash": 1}}]).encode()
        if "remove" in words:
            (name,) = (name for name in self.members if f"{self._id(name):x}" == words[-1])
            del self.members[name]
            self._event("leave", name)
        elif "tar -xf" in text:
            box.keys = {path: data for path, data in archive.unpack(stdin).items() if path != ".sums"}
            self._event("push", box.name)
        elif words[:3] == ["ss", "--tcp", "--kill"]:
            self._event(box.name, "hangs up on", words[4].strip("[]"))
        elif words == ["systemctl", "reboot"]:
            box.boots += 1
            self._event("reboot", box.name)
        elif words[:2] == ["systemctl", "restart"]:
            self._event(*words[1:], box.name)
        elif words[:1] in (["stop"], ["move_aside"]):
            self._event("stop", box.name)
        return None

    def _api_ready(self, box):
        return box.plane and box.etcd_up and box.name in self.members and self.has_quorum

    def _id(self, name):
        return int(hashlib.sha256(name.encode()).hexdigest()[:8], 16)

    def _probe(self, box):
        is_member = box.name in self.members
        serves = is_member and box.etcd_up
        listed = [
            Member(f"{self._id(n):x}", n, (f"https://{a}:2380",), False) for n, a in self.members.items()
        ]
        own = Report(
            api_ready=self._api_ready(box),
            etcd=Status("1", f"{self._id(box.name):x}", "3.6", 0, 0, False, ()) if serves else None,
            members=listed if serves and self.has_quorum else (),
        )
        found = {
            "identity": f"{box.name}\n{box.boots}",
            "facts": _lines(box.facts),
            "deployed": box.deployed,
            "system": box.system,
            "next-boot": box.system,
            "architecture": "x86_64",
            "os-release": RELEASE,
            "kubernetes-ca": box.keys.get("kube/ca.pem", b"").decode(),
            "epoch": box.keys.get("epoch", b"").decode(),
            "keys": archive.sums(box.keys).decode(),
            "data": is_member and "yes",
            "declared-keys": KEY,
            "program": "kubegen-node",
            "node": dumps(replace(own, **box.reports)).decode(),
        }
        return report(found | box.says)

    def _kubectl(self, verb, *words):
        if verb == "get" and words[0] in ("node", "nodes"):
            ready = {"conditions": [{"type": "Ready", "status": "True"}]}
            items = {
                n: {
                    "metadata": {"name": n} | self.metadata.get(n, {}),
                    "spec": {"podCIDRs": r},
                    "status": ready,
                }
                for n, r in self.nodes.items()
            }
            for name in self.boxes.keys() & items.keys():
                items[name]["status"] = ready | {"nodeInfo": {"bootID": str(self[name].boots)}}
            for name in self.cordoned & items.keys():
                items[name]["spec"]["unschedulable"] = True
                items[name]["metadata"]["annotations"] = {"kubegen.io/drained": "true"}
            return {"items": list(items.values())} if words[0] == "nodes" else items.get(words[1])
        if (verb, words[0]) == ("get", "persistentvolumes"):
            return {"items": self.volumes}
        if words[0].startswith("validatingadmission"):
            self.barred -= {words[-1].rpartition("=")[2]}
            return {"items": [{"metadata": {"labels": {"kubegen.io/removed": name}}} for name in self.barred]}
        if verb == "get" and "jsonpath" in words[-1]:
            self._configmaps("configmap")
            return self.record.get(words[-1].rpartition(".")[2].rstrip("}"))
        if verb == "get":
            return self._configmaps(words[0])
        if verb == "patch" and words[0] == "configmap":
            self._event("pass")
        if (verb, words[0]) == ("patch", "node"):
            self.cordoned ^= {words[1]}
            self._event("cordon" if words[1] in self.cordoned else "uncordon", words[1])
        if verb == "drain":
            self._event("drain", words[0])
        if (verb, words[0]) == ("delete", "node"):
            del self.nodes[words[1]]
            self._event("delete", words[1])
        return None

    def _configmaps(self, kind):
        """As if every new state were an older one: it is applied once all control planes run it."""

        def configmap(data):
            return {"metadata": {}, "data": {key: json.dumps(value) for key, value in data.items()}}

        states = {name: box.facts["STATE"] for name, box in self.boxes.items() if box.plane}
        if len(set(states.values())) == 1:
            self.record |= dict.fromkeys(("digest", "done"), states["cp1"])
        if kind == "configmap":
            return configmap(self.record)
        waiting = {own: [name for name, other in states.items() if other != own] for own in states.values()}
        return {"items": [configmap({"digest": own, "waitingFor": names}) for own, names in waiting.items()]}
