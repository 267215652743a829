"""Bring about, and check, what must be true in the cluster before a rotation's next step."""

import base64
import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from cryptography import x509

from kubegen.errors import KubegenError
from kubegen.operation import Operation, probe_all
from kubegen.pki import certificates, wireguard
from kubegen.pki.catalogue import SECRETS, SERVICE_ACCOUNT, WIREGUARD
from kubegen.pki.generations import Step
from kubegen.ssh.host import Host, script
from kubegen.support.waiting import parallel_map, wait
from kubegen_node.network.peers import KEYS

_EMPTY_TOKEN = '--patch={"data":{"token":null}}'


def complete(operation: Operation, step: Step, timeout: float) -> None:
    new = operation.keyring.authority.generations.new
    if step == "trust" and "kubernetes-ca" in new:
        _pods_trust_the_new_ca(operation, timeout)
    if step == "trust" and WIREGUARD in new and operation.cluster.spec.runs_wireguard:
        _workers_know_the_new_keys(operation, timeout)
    if step == "use":
        if "kubernetes-ca" in new and operation.cluster.spec.keys.kubelets == "bootstrap":
            _kubelets_have_new_certificates(operation, timeout)
        if SERVICE_ACCOUNT in new:
            _pods_have_new_tokens(operation, timeout)
        if SECRETS in new:
            _secrets_are_rewritten(operation, timeout)


def _until(what: str, problems: Callable[[], list[str]], timeout: float) -> None:
    if left := wait(problems, timeout):
        message = f"after {timeout:g} s, {what}: {', '.join(left[:5])}"
        raise KubegenError(message, "Fix that, and run this again.")


def _kubelets(operation: Operation) -> list[Host]:
    return [operation.host(node) for node in operation.cluster.nodes if node.runs_kubelet]


def _volumes_follow(operation: Operation, file: str, mark: str, timeout: float) -> None:
    # A kubelet renews a pod's token only every hour, but all at once when it starts.

    def follow(host: Host) -> None:
        def behind() -> list[str]:
            return host.run(script("rotation"), "pods_behind", file, mark).decode().split()

        if behind():
            host.call("systemctl", "restart", "kubelet")
            _until(f"these pods on {host.name} still have the old {file}", behind, timeout)

    parallel_map(follow, _kubelets(operation))


def _pods_trust_the_new_ca(operation: Operation, timeout: float) -> None:
    operation.log("Giving the pods the new CA")
    authority, api = operation.keyring.authority, operation.api
    pem = authority.cas["kubernetes-ca"].pem.decode()

    def unpublished() -> list[str]:
        selector = "--field-selector=metadata.name=kube-root-ca.crt"
        items = json.loads(api.kubectl("get", "configmaps", "-A", selector, "-ojson"))["items"]
        return [item["metadata"]["namespace"] for item in items if pem not in item["data"]["ca.crt"]]

    _until("these namespaces lack the new CA", unpublished, timeout)
    _volumes_follow(operation, "ca.crt", pem.splitlines()[-3], timeout)
    # Programs read the CA once. Without the old CA's key, the new one cannot be cross-signed for them.
    if not authority.has_bridge:
        operation.log("Restarting the pods in kube-system")
        for name in api.kubectl("-nkube-system", "get", "deployments,daemonsets", "-oname").decode().split():
            api.kubectl("-nkube-system", "rollout", "restart", name)
            limit = f"--timeout={timeout:.0f}s"
            try:
                api.kubectl("-nkube-system", "rollout", "status", name, limit, timeout=timeout + 60)
            except KubegenError as error:
                remedy = "See `kubectl -n kube-system describe pods`. Fix that, and run this again."
                raise KubegenError(f"{name} did not restart: {error.message}", remedy) from None


def _workers_know_the_new_keys(operation: Operation, timeout: float) -> None:
    cluster = operation.cluster
    published = operation.machines[cluster.control_planes[0].name].keys[wireguard.PEERS_FILE]

    def behind() -> list[str]:
        workers = probe_all(cluster, (node for node in cluster.nodes if node.follows))
        return [name for name, machine in workers.items() if machine.learnt.get(KEYS) != published]

    _until("these workers have not learnt the others' new WireGuard keys", behind, timeout)


def _kubelets_have_new_certificates(operation: Operation, timeout: float) -> None:
    # A kubelet asks for new certificates only when its own are near their end, or gone.
    ca, text = operation.keyring.authority.cas["kubernetes-ca"].certificate, script("rotation")

    def is_new(pem: bytes) -> bool:
        return bool(pem) and certificates.is_signed(x509.load_pem_x509_certificate(pem), by=ca)

    def old(host: Host) -> list[str]:
        pems = {kind: host.run(text, "kubelet_certificate", kind) for kind in ("client", "server")}
        return [kind for kind, pem in pems.items() if not is_new(pem)]

    for host in filter(old, _kubelets(operation)):
        operation.log(f"{host.name}: its kubelet asks for new certificates")
        host.run(text, "renew_kubelet")
        _until(f"the kubelet of {host.name} lacks new certificates", partial(old, host), timeout)


def _pods_have_new_tokens(operation: Operation, timeout: float) -> None:
    operation.log("Giving the pods new tokens")
    authority, api = operation.keyring.authority, operation.api
    key = authority.signing_key(authority.generations.of(SERVICE_ACCOUNT))
    digest = bytes.fromhex(certificates.fingerprint(key).removeprefix("sha256:"))
    key_id = base64.urlsafe_b64encode(digest).rstrip(b"=").decode()
    _volumes_follow(operation, "token", key_id, timeout)

    # The token controller fills a long-lived token's Secret again when it finds it empty.
    selector = "--field-selector=type=kubernetes.io/service-account-token"
    places = "-ojsonpath={range .items[*]}{.metadata.namespace}/{.metadata.name} {end}"
    for place in api.kubectl("get", "secrets", "-A", selector, places).decode().split():
        namespace, name = place.split("/")
        api.kubectl("patch", "secret", f"-n{namespace}", name, "--type=merge", _EMPTY_TOKEN)


def _secrets_are_rewritten(operation: Operation, timeout: float) -> None:
    """Rewrite the Secrets until etcd itself shows no old key. One in use must never be dropped."""
    operation.log("Rewriting the Secrets")
    cluster, authority = operation.cluster, operation.keyring.authority
    plane, member = operation.host(cluster.control_planes[0]), operation.host(cluster.etcd_members[0])
    generations = authority.secrets_keys()

    def others() -> list[str]:
        # One that is deleted meanwhile fails here.
        with suppress(KubegenError):
            plane.run(script("kubectl"), "rewrite", "secrets", "kubegen-kubectl", timeout=None)
        lines = member.run(script("rotation"), "secrets_keys").decode().split()
        names = (line.rpartition(":")[2] for line in lines)
        return [name for name in names if generations.get(name) != authority.generations.of(SECRETS)]

    _until("Secrets are still encrypted with", others, timeout)
