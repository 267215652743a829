"""`k3s server`."""

import base64
import hashlib
import json
import time
from threading import Thread

import agent
import datastore
import keys
import supervisor
from common import CONFIG, CRED, DB, STATE, TLS, Client, fatal, log, request, start, trusting, url

RESET_FLAG = DB / "reset-flag"
_SECRETS = "/api/v1/namespaces/kube-system/secrets"
_MEMBER = "etcd.k3s.cattle.io/node-name"


class Server:
    def __init__(self, settings):
        self.settings, self.has_been_ready = settings, False

    def run(self):
        settings = self.settings
        CRED.mkdir(mode=0o700, parents=True, exist_ok=True)
        if settings.get("cluster-reset"):
            return self.reset()
        joined = None if datastore.has_data() else self.bootstrap()
        keys.complete(settings)
        self.member = datastore.Member(settings)
        self.admin = trusting(
            (TLS / "server-ca.crt").read_text(), TLS / "client-admin.crt", TLS / "client-admin.key"
        )
        supervisor.listen(self)
        agent.password()
        if joined and not datastore.has_data():
            self.member.join(joined)
        elif settings.get("server") and not datastore.has_data():  # after a tombstone
            self.member.join(Client(settings["server"], settings.token(), "server"))
        else:
            log(f"Starting etcd for {'existing cluster member' if datastore.has_data() else 'new cluster'}")
            self.member.start()
        self.member.wait()
        keys.reconcile(self.member.stored_keys())
        return self.serve()

    def bootstrap(self):
        """Without data: the server that this one joins, if any."""
        if "server" not in self.settings:
            if not self.settings.get("cluster-init"):
                fatal("k3s would start a new cluster, on SQLite")
            return None
        try:
            client = Client(self.settings["server"], self.settings.token(), "server")
        except ConnectionError as error:
            fatal(f"failed to validate token: {error}")
        status, answer = client.ask("/v1-k3s/server-bootstrap")
        if status != 200:
            fatal("failed to bootstrap cluster data")
        keys.reconcile(json.loads(answer))
        return client

    def reset(self):
        settings, file = self.settings, self.settings.get("cluster-reset-restore-path")
        if "server" in settings:
            fatal("cannot perform cluster-reset while server URL is set")
        if file and "token" not in settings and not (STATE / "token").exists():
            fatal(f"{STATE}/token does not exist, please pass --token to complete the restoration")
        if file and settings.get("etcd-s3"):
            fatal("failed to download snapshot from S3")
        if RESET_FLAG.exists() and not file:
            fatal("Managed etcd cluster membership was previously reset")
        keys.complete(settings)
        member = datastore.Member(settings)
        if file:
            member.restore(file)
        member.rename()
        RESET_FLAG.touch()
        member.start((), "--force-new-cluster")
        member.wait()
        keys.reconcile(member.stored_keys(), resetting=True)
        keys.complete(settings)
        member.process.terminate()
        member.process.wait()
        log("Managed etcd cluster membership has been reset, restart without --cluster-reset flag now")

    def api(self, path, body=None, method=None):
        status, answer = request(url(self.settings.loopback, 6444), path, body, method=method, tls=self.admin)
        return status, json.loads(answer) if answer.startswith(b"{") else {}

    def serve(self):
        settings, ca = self.settings, hashlib.sha256((TLS / "server-ca.crt").read_bytes()).hexdigest()
        (STATE / "token").write_text(f"K10{ca}::server:{keys.passwords()['server']}\n")
        parts = [self.start_api_server()]
        while self.api("/readyz")[0] != 200:
            self.require(parts)
        parts.append(self.start_controllers())
        if RESET_FLAG.exists():
            self.api(f"{_SECRETS}/{settings['node-name']}.node-password.k3s", method="DELETE")
            RESET_FLAG.unlink()
        self.has_been_ready = True
        labels = {f"node-role.kubernetes.io/{role}": "true" for role in ("control-plane", "etcd")}
        own = {"labels": labels, "annotations": {_MEMBER: self.member.name}}
        token = f"K10{ca}::node:{keys.passwords()['node']}"
        Thread(
            target=agent.keep_node, args=(settings, url(settings.loopback, 6443), token, own), daemon=True
        ).start()
        while True:
            self.member.promote_learners()
            self.follow_deleted_nodes()
            self.require(parts)

    def require(self, parts):
        time.sleep(1)
        self.member.require_running()
        if any(part.poll() is not None for part in parts):
            fatal("a part of the control plane has exited")

    def start_api_server(self):
        settings, key = self.settings, TLS / "service.key"
        return start(
            *(
                "kube-apiserver",
                "--secure-port=6444",
                f"--bind-address={settings.loopback}",
                "--anonymous-auth=false",
            ),
            *(
                f"--advertise-address={settings.address}",
                f"--service-cluster-ip-range={settings['service-cidr']}",
            ),
            *(f"--etcd-servers={self.member.local}", f"--etcd-cafile={TLS}/etcd/server-ca.crt"),
            *(f"--etcd-certfile={TLS}/etcd/client.crt", f"--etcd-keyfile={TLS}/etcd/client.key"),
            f"--tls-cert-file={TLS}/serving-kube-apiserver.crt",
            f"--tls-private-key-file={TLS}/serving-kube-apiserver.key",
            *(f"--client-ca-file={TLS}/client-ca.crt", "--authorization-mode=Node,RBAC"),
            *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
            *("--service-account-issuer=k3s", f"--encryption-provider-config={CRED}/encryption-config.json"),
            *(f"--{each}" for each in settings.get("kube-apiserver-arg", ())),
        )

    def start_controllers(self):
        user = {"client-certificate": f"{TLS}/client-admin.crt", "client-key": f"{TLS}/client-admin.key"}
        cluster = {
            "server": url(self.settings.loopback, 6444),
            "certificate-authority": f"{TLS}/server-ca.crt",
        }
        kubeconfig = {
            "clusters": [{"name": "k3s", "cluster": cluster}],
            "users": [{"name": "k3s", "user": user}],
            "contexts": [{"name": "k3s", "context": {"cluster": "k3s", "user": "k3s"}}],
            "current-context": "k3s",
        }
        (file := CONFIG.with_name("k3s.yaml")).write_text(json.dumps(kubeconfig))
        return start(
            *("kube-controller-manager", f"--kubeconfig={file}", "--secure-port=0", "--allocate-node-cidrs"),
            *(f"--cluster-cidr={self.settings['cluster-cidr']}", f"--root-ca-file={TLS}/server-ca.crt"),
            *(
                "--controllers=nodeipam,nodelifecycle,root-ca-cert-publisher",
                "--node-monitor-grace-period=20s",
            ),
            *(f"--{each}" for each in self.settings.get("kube-controller-manager-arg", ())),
        )

    def verify_node(self, name, password):
        """The first password that a name comes with is the only one, until its Secret is deleted."""
        if not self.has_been_ready:
            return 503
        secret, digest = f"{name}.node-password.k3s", hashlib.sha256(password.encode()).digest()
        data = {"hash": base64.b64encode(digest).decode()}
        self.api(_SECRETS, {"metadata": {"name": secret}, "data": data})
        status, found = self.api(f"{_SECRETS}/{secret}")
        return 503 if status != 200 else 200 if found["data"] == data else 403

    def follow_deleted_nodes(self):
        for metadata in (node["metadata"] for node in self.api("/api/v1/nodes")[1].get("items", ())):
            member = metadata.get("annotations", {}).get(_MEMBER)
            if "deletionTimestamp" in metadata and (not member or self.member.remove(member)):
                self.api(f"{_SECRETS}/{metadata['name']}.node-password.k3s", method="DELETE")
                self.api(f"/api/v1/nodes/{metadata['name']}", {"metadata": {"finalizers": None}}, "PATCH")
