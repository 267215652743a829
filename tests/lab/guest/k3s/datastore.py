"""A server's member of etcd."""

import hashlib
import json
import secrets
import subprocess
import time

import keys
from common import DB, PROGRAMS, TLS, fatal, log, start, url

DATA = DB / "etcd"
_CLIENT = (
    f"--cacert={TLS}/etcd/server-ca.crt",
    f"--cert={TLS}/etcd/client.crt",
    f"--key={TLS}/etcd/client.key",
)


def has_data():
    return (DATA / "member/wal").is_dir()


class Member:
    def __init__(self, settings):
        self.settings, self.process = settings, None
        self.peer, self.local = url(settings.address, 2380), url(settings.loopback, 2379)
        if (DATA / "tombstone").exists():
            if "server" not in settings:
                fatal("tombstone file has been detected but --server is empty")
            DATA.rename(f"{DATA}-backup-{time.time():.0f}")
        self.name = (DATA / "name").read_text() if (DATA / "name").exists() else self.rename()

    def rename(self):
        DATA.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.name = f"{self.settings['node-name']}-{secrets.token_hex(4)}"
        (DATA / "name").write_text(self.name)
        return self.name

    def ctl(self, *words, at=None, stdin=None):
        command = [PROGRAMS / "etcdctl", *_CLIENT, f"--endpoints={at or self.local}", "--command-timeout=2s"]
        done = subprocess.run([*command, *words], capture_output=True, text=True, input=stdin)
        return None if done.returncode else done.stdout

    def members(self):
        """None without a quorum."""
        return json.loads(self.ctl("member", "list", "--write-out=json") or "{}").get("members")

    def start(self, others=(), *flags):
        own, pair = url(self.settings.address, 2379), "--{0}cert-file={1}.crt --{0}key-file={1}.key"
        self.process = start(
            *("etcd", f"--name={self.name}", f"--data-dir={DATA}", "--log-level=error", *flags),
            *(f"--listen-client-urls={self.local},{own}", f"--advertise-client-urls={own}"),
            *(f"--listen-peer-urls={self.peer}", f"--initial-advertise-peer-urls={self.peer}"),
            f"--initial-cluster={','.join([*others, f'{self.name}={self.peer}'])}",
            f"--initial-cluster-state={'existing' if others else 'new'}",
            *pair.format("", TLS / "etcd/server-client").split(),
            *pair.format("peer-", TLS / "etcd/peer-server-client").split(),
            *(
                f"--trusted-ca-file={TLS}/etcd/server-ca.crt",
                f"--peer-trusted-ca-file={TLS}/etcd/peer-ca.crt",
            ),
        )

    def join(self, client):
        while True:
            status, answer = client.ask("/db/info")
            members = json.loads(answer)["members"] if status == 200 else []
            names = {each.get("name", "") for each in members} - {self.name}
            if self.settings["node-name"] in {name.rpartition("-")[0] for name in names}:
                (DATA / "name").unlink()
                fatal("etcd cluster join failed: duplicate node name found")
            others = [each for each in members if each["peerURLs"] != [self.peer]]
            at = ",".join(each["clientURLs"][0] for each in others if "clientURLs" in each)
            adding = ("member", "add", self.name, "--learner", f"--peer-urls={self.peer}")
            if others and (others != members or self.ctl(*adding, at=at)):
                return self.start([f"{each.get('name')}={each['peerURLs'][0]}" for each in others])
            log("Waiting to join etcd")
            time.sleep(1)

    def require_running(self):
        if (status := self.process.poll()) is not None:
            if status == 0:  # so etcd ends when it hears that it is no member
                (DATA / "tombstone").touch()
            fatal("etcd has stopped" if status else "This node has been removed from the cluster")

    def wait(self):
        while not self.members():
            self.require_running()
            time.sleep(0.5)

    def promote_learners(self):
        for each in self.members() or ():
            if each.get("isLearner"):
                self.ctl("member", "promote", f"{each['ID']:x}")

    def remove(self, name):
        """Whether no such member is left."""
        members = self.members()
        found = (each for each in members or () if each.get("name") == name)
        return bool(members) and all(self.ctl("member", "remove", f"{each['ID']:x}") for each in found)

    def stored_keys(self):
        """A cluster that has none takes those on the disk."""
        entry = f"/bootstrap/{hashlib.sha256(keys.passwords()['server'].encode()).hexdigest()[:12]}"
        while (entries := self.ctl("get", "--prefix", "--keys-only", "/bootstrap/")) is None:
            time.sleep(0.5)
        if not entries:
            self.ctl("put", entry, stdin=json.dumps(keys.on_disk()))
        elif entries.split() != [entry]:
            fatal("bootstrap data already found and encrypted with different token")
        return json.loads(self.ctl("get", "--print-value-only", entry))

    def restore(self, file):
        DATA.rename(f"{DATA}-old-{time.time():.0f}")
        flags = (
            f"--name={self.name}",
            f"--initial-cluster={self.name}={self.peer}",
            "--initial-cluster-token=",
        )
        command = [
            "snapshot",
            "restore",
            file,
            f"--data-dir={DATA}",
            f"--initial-advertise-peer-urls={self.peer}",
        ]
        if subprocess.run([PROGRAMS / "etcdutl", *command, *flags]).returncode:
            fatal("the snapshot cannot be restored")
