"""Defragment etcd's members in turn, with the code that their own schedule runs."""

from pathlib import Path

from kubegen.errors import SEE_STATUS, KubegenError
from kubegen.etcd import snapshot
from kubegen.health import maintenance
from kubegen.operation import Log, begin
from kubegen.pki.catalogue import UPSTREAM
from kubegen.project import Project
from kubegen.ssh.host import ScriptFailed
from kubegen.support import tables
from kubegen_node.etcd.client import Client
from kubegen_node.etcd.defragment import Defragmentation, Settings, StillFull
from kubegen_node.process import Failed, Refusal


def defragment(project: Project, log: Log) -> None:
    keyring, limits = project.keys(), tables.CONSTANTS["etcd"]
    keyring.cluster.distribution.require(keyring.cluster, "etcd defragment")
    with begin(keyring, (), log) as operation:
        member = snapshot.in_quorum(operation, SEE_STATUS)
        keys, host = Path(member.facts["KEY_DIR"]), operation.host(member.node)
        certificate = keys / UPSTREAM.path("etcd-client")
        key = certificate.with_stem(f"{certificate.stem}-key")
        flags = (f"--cacert={keys / UPSTREAM.path('etcd-ca')}", f"--cert={certificate}", f"--key={key}")

        def run(*command: str) -> str:
            try:
                return host.call("env", "NO_PROXY=*", *command, *flags, timeout=None).decode().strip()
            except ScriptFailed as error:
                raise Failed(error.output, error.status) from None

        percents = limits["tightPercent"], limits["disarmPercent"]
        settings = Settings(member.name, maintenance.quota(member), *percents)
        try:
            work = Defragmentation(settings, Client(run=run), log)
            for name in sorted(operation.quorum.voters.difference(work.working)):
                log(f"{name} does not work, and is left out. Run this again when it is back.")
            work.run(only_if_worthwhile=False)
        except StillFull as error:
            remedy = "Delete objects that you do not need, or raise `etcd.quota` and deploy."
            raise KubegenError(str(error), f"{remedy} Then run this again.") from None
        except Refusal as error:
            raise KubegenError(f"on {member.name}: {error.last_line}") from None
