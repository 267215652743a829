"""Take a member out of etcd."""

from contextlib import suppress
from urllib.parse import urlsplit

from kubegen.errors import SEE_STATUS, KubegenError
from kubegen.operation import Operation
from kubegen.ssh.host import ScriptFailed
from kubegen_node.etcd.client import Member


def leave(operation: Operation, member: Member, name: str, timeout: float) -> None:
    others = (operation.machines[other] for other in sorted(operation.quorum.healthy - {name}))
    if (heir := next((machine for machine in others if machine.etcd), None)) is None:
        # The first release gave an embedded etcd no `kubegen-etcd`. Its member goes with the Node.
        operation.api.kubectl("delete", "node", name, "--ignore-not-found", timeout=timeout)
        return
    host, leaver = operation.host(heir.node), operation.machines.get(name)
    if leaver and leaver.etcd and leaver.etcd.leads and heir.etcd:
        # Otherwise the others notice only at the election timeout.
        with suppress(ScriptFailed):
            operation.host(leaver.node).call("kubegen-etcd", "ctl", "move-leader", heir.etcd.id)
    if name not in operation.quorum.healthy:
        _hang_up(operation, member)

    def attempt() -> list[str]:
        # etcd refuses while any member has been connected for less than a few seconds.
        try:
            if member.id in host.call("kubegen-etcd", "ctl", "member", "list").decode():
                host.call("kubegen-etcd", "ctl", "member", "remove", member.id)
        except KubegenError as error:
            return [error.message]
        return []

    if left := operation.wait(attempt, min(timeout, 60)):
        raise KubegenError(f"etcd refused to remove {name}: {left[0]}", SEE_STATUS)


def _hang_up(operation: Operation, dead: Member) -> None:
    # To drop a peer, etcd waits for any write to it that is stuck, and serves nobody meanwhile.
    for name in sorted(operation.quorum.healthy):
        for url in dead.peer_urls:
            with suppress(ScriptFailed):
                operation.host(operation.machines[name].node).call(*hang_up_command(url))


def hang_up_command(peer_url: str) -> list[str]:
    peer = urlsplit(peer_url)
    return ["ss", "--tcp", "--kill", *f"dst [{peer.hostname}] and sport = :{peer.port}".split()]
