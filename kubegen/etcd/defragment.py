"""Defragments etcd's members in turn, with the script that their own schedule runs."""

import shlex

from kubegen.errors import KubegenError
from kubegen.etcd import snapshot
from kubegen.health import maintenance
from kubegen.operation.context import Say, begin, keyring_of
from kubegen.operation.probe import Machine
from kubegen.pki.catalogue import UPSTREAM
from kubegen.project import Project
from kubegen.ssh.host import titled
from kubegen.support import resources, tables


def defragment(project: Project, say: Say) -> None:
    keyring = keyring_of(project)
    keyring.cluster.distribution.require(keyring.cluster, "etcd defragment")
    with begin(keyring, (), say) as operation:
        first = snapshot.in_quorum(operation, "Run `kubegen status` for details.")
        host, text = operation.host(first.node), _script(first)

        def step(*words: str) -> list[str]:
            return host.run(text, *words, timeout=None).decode().splitlines()

        def show(*words: str) -> None:
            for line in step(*words):
                say(line)

        order = step("order")
        for name in sorted(operation.quorum.voters.difference(order)):
            say(f"{name} does not work, and is left out. Run this again when it is back.")
        show("prepare")
        for name in order:
            show("member", name)
        try:
            show("disarm")
        except KubegenError as error:
            if not error.problems[0].message.endswith("writes stay off."):
                raise
            remedy = (
                "Delete objects that you do not need, or raise `etcd.quota` and deploy. Then run this again."
            )
            raise KubegenError(error.problems[0].message.partition(": ")[2].rstrip("."), remedy) from None


def _script(member: Machine) -> str:
    """With the variables that modules/etcd/upkeep.nix gives it."""
    keys, limits = member.facts["KEY_DIR"], tables.CONSTANTS["etcd"]
    variables = {
        "ETCDCTL_CACERT": f"{keys}/{UPSTREAM.path('etcd-ca')}",
        "ETCDCTL_CERT": f"{keys}/{UPSTREAM.path('etcd-client')}",
        "ETCDCTL_KEY": f"{keys}/{UPSTREAM.path('etcd-client').removesuffix('.pem')}-key.pem",
        "LOCAL": f"https://127.0.0.1:{tables.port('etcd-client')}",
        "NAME": member.name,
        "QUOTA": maintenance.quota(member),
        "TIGHT_PERCENT": limits["tightPercent"],
        "DISARM_PERCENT": limits["disarmPercent"],
    }
    exported = shlex.join(["export", *(f"{name}={value}" for name, value in variables.items())])
    return titled("defragment.sh", f"{exported}\n{(resources.MODULES / 'etcd/defragment.sh').read_text()}")
