"""Implement `kubegen-scratch`, which runs an etcd and an API server for one snapshot.

They have a network of their own that leads nowhere, and that only root can enter. No admission plug-in runs,
since the snapshot's webhooks have no pods here.
"""

import json
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from kubegen_node import files, process, systemd
from kubegen_node.process import Failed, Refusal

WORK = Path("/var/lib/kubegen-scratch")
_ETCD, _API = "kubegen-scratch-etcd.service", "kubegen-scratch-api.service"
_ETCDCTL = ("etcdctl", "--command-timeout=10m")
_KUBECTL = (
    *("kubectl", "--kubeconfig=/dev/null", f"--cache-dir={WORK}/cache", "--server=https://127.0.0.1:6443"),
    *("--insecure-skip-tls-verify", "--token=root"),
)
_USAGE = "load <SNAPSHOT | serve <ENCRYPTION | kubectl ... | stop-serving | etcdctl ... | print | stop"


@dataclass(frozen=True)
class Settings:
    flags: list[str]
    signing_key: str


def main(settings: Settings, *arguments: str) -> None:
    os.umask(0o077)
    match arguments:
        case ("load",):
            _stop()
            try:
                _load()
            except (Refusal, OSError):
                _stop()
                raise
        case ("serve",):
            _serve(settings)
        case ("stop-serving",):
            process.run("systemctl", "stop", _API)
        case ("print",):
            _print()
        case ("stop",):
            _stop()
        case ("kubectl" | "etcdctl" as program, *rest):
            process.become(*_inside(), *(_KUBECTL if program == "kubectl" else _ETCDCTL), *rest)
        case _:
            raise Refusal(f"usage: kubegen-scratch {_USAGE}")


def _load() -> None:
    WORK.mkdir()
    files.save_input(WORK / "snapshot")
    try:
        process.run("etcdutl", "snapshot", "restore", WORK / "snapshot", f"--data-dir={WORK}/etcd")
    except Failed as error:
        raise Refusal(error.last_line) from None
    (WORK / "snapshot").unlink()
    _launch(
        _ETCD,
        ("etcdctl", "--command-timeout=2s", "get", "health"),
        # If kubegen is killed, the data still go in the end.
        *("--property=RuntimeMaxSec=3h", f"--property=ExecStopPost={shutil.which('rm')} -rf {WORK}"),
        *("etcd", f"--data-dir={WORK}/etcd", f"--quota-backend-bytes={1 << 36}", "--unsafe-no-fsync"),
    )


def _serve(settings: Settings) -> None:
    files.save_input(WORK / "encryption.json")
    (WORK / "tokens").write_text("root,root,root,system:masters\n")
    _launch(
        _API,
        (*_KUBECTL, "get", "--request-timeout=5s", "--raw=/livez"),
        *(
            f"--property=JoinsNamespaceOf={_ETCD}",
            f"--property=BindsTo={_ETCD}",
            "kube-apiserver",
            *settings.flags,
        ),
        *("--etcd-servers=http://127.0.0.1:2379", f"--encryption-provider-config={WORK}/encryption.json"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *(f"--cert-dir={WORK}/certificates", f"--token-auth-file={WORK}/tokens", "--watch-cache=false"),
        *("--admission-control=AlwaysAdmit", "--request-timeout=10m", "--service-account-issuer=scratch"),
        *(f"--service-account-{use}-file={settings.signing_key}" for use in ("key", "signing-key")),
    )


def _print() -> None:
    """Without a compaction and a new file, the snapshot would still hold each Secret as it was."""
    etcdctl = (*_inside(), *_ETCDCTL)
    revision = json.loads(process.run(*etcdctl, "get", "health", "--write-out=json"))["header"]["revision"]
    process.run(*etcdctl, "compact", "--physical", str(revision))
    process.run(*etcdctl, "defrag")
    process.run(*etcdctl, "snapshot", "save", WORK / "snapshot")
    files.print_file(WORK / "snapshot")


def _stop() -> None:
    process.capture("systemctl", "stop", _API, _ETCD)
    shutil.rmtree(WORK, ignore_errors=True)


def _inside() -> tuple[str, ...]:
    if (pid := systemd.value(_ETCD, "MainPID")) in ("", "0"):
        raise Refusal("The scratch etcd does not run.")
    return "nsenter", "--net", f"--target={pid}"


def _launch(unit: str, check: tuple[str, ...], *arguments: str) -> None:
    """Start a unit with these arguments of systemd-run, and wait until the command `check` passes."""
    since = int(time.time())
    process.run(
        *(
            "systemd-run",
            "--quiet",
            "--collect",
            f"--unit={unit}",
            "--service-type=exec",
            "--expand-environment=no",
        ),
        *("--property=PrivateNetwork=yes", "--property=TimeoutStopSec=10", *arguments),
    )
    while systemd.is_active(unit) and time.time() < since + 300:
        if process.succeeds(*_inside(), *check):
            return
        time.sleep(0.5)
    raise Refusal(f"{systemd.last_lines(unit, f'--since=@{since}', '--lines=10')}\n{unit} did not start")
