"""Decide, before each start of k3s, whether it joins a server or founds the cluster.

Left alone, a server without data founds one. k3s would also exit, and so fail a switch, while the server that
it joins is not up. `check` writes the decision for k3s.service, or fails and starts `wait`, which starts k3s
once there is a decision.
"""

import os
import re
import time
from base64 import b64encode
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from kubegen_node import files, https, process
from kubegen_node.etcd import client
from kubegen_node.network import links
from kubegen_node.process import Progress, Refusal

STATE = Path("/var/lib/rancher/k3s/server")
CONFIGURATION = Path("/etc/rancher")


@dataclass(frozen=True)
class Settings:
    is_server: bool
    is_founder: bool
    address: str
    finds_interface: bool
    """Left alone, flannel takes the interface of the default route, which may be another link."""
    mirrors: str | None
    servers: Path
    """Each line holds another server's name, address and URL."""
    ca: Path
    ca_files: list[str]
    token: Path
    join_only: Path
    was_member: Path
    bootstrap_request: Path
    environment_file: Path


@dataclass(frozen=True)
class Situation:
    is_server: bool = True
    was_removed: bool = False
    has_data: bool = False
    ready_server: str = ""
    any_server_answers: bool = False
    is_asked_to_found: bool = False
    is_founder: bool = False
    has_run_before: bool = False
    is_told_to_join: bool = False


class Decision(Enum):
    JOIN = "It joins."
    FOUND = "It founds the cluster."
    STAY_OUT = (
        "This server was removed from etcd, and stays out. "
        "To have it back, run `kubegen remove NODE`, render and deploy."
    )
    WAIT_UNTIL_READY = "Waiting until a server is ready."
    WAIT_FOR_OPERATOR = (
        "Waiting for a server to join. "
        "If none has data, run `kubegen bootstrap` or `kubegen etcd restore SNAPSHOT`."
    )


def decide(now: Situation) -> Decision:
    if now.was_removed:  # with a server's URL, k3s would let itself in again
        return Decision.STAY_OUT
    if now.has_data or now.ready_server:
        return Decision.JOIN
    if not now.is_server or now.any_server_answers:
        return Decision.WAIT_UNTIL_READY
    founds_unasked = now.is_founder and not (now.has_run_before or now.is_told_to_join)
    return Decision.FOUND if now.is_asked_to_found or founds_unasked else Decision.WAIT_FOR_OPERATOR


def main(settings: Settings, verb: str) -> None:
    os.umask(0o077)
    settings.environment_file.parent.mkdir(exist_ok=True)
    progress = Progress()
    while obstacle := _prepare(settings):
        if verb == "check":
            process.run("systemctl", "restart", "--no-block", "kubegen-k3s")
            raise Refusal(obstacle)
        progress(obstacle)
        time.sleep(2)
    if verb == "wait":
        process.run("systemctl", "start", "--no-block", "k3s")
        while settings.is_server and not _note_membership(settings):
            time.sleep(1)


def _prepare(settings: Settings) -> str | None:
    """Write all that k3s needs to start, or return why it must wait."""
    interface = links.interface_of(settings.address) if settings.finds_interface else ""
    if interface is None:
        return f"Waiting for the address {settings.address}."
    has_own_registries = (CONFIGURATION / "k3s/registries.yaml").exists()
    _configure("interface", "flannel-iface", interface)
    _configure("mirrors", "private-registry", None if has_own_registries else settings.mirrors)
    # After the first start the datastore's copies rule, and k3s stops if it finds newer files.
    for file in map(Path, settings.ca_files):
        if not (target := STATE / "tls" / re.sub("^etcd-", "etcd/", file.name)).exists():
            files.replace(target, file.read_text())

    servers = [url for _, _, url in files.rows(settings.servers)]
    now = _look(settings, servers)
    match decision := decide(now):
        case Decision.JOIN:
            _note_membership(settings)
            variable = f"K3S_URL={now.ready_server or next(iter(servers), '')}"
        case Decision.FOUND:
            settings.bootstrap_request.touch()  # for the next try, if this start fails early
            variable = "K3S_CLUSTER_INIT=true"
        case _:
            return str(decision.value)
    settings.environment_file.write_text(f"{variable}\n")
    return None


def _look(settings: Settings, servers: list[str]) -> Situation:
    """Any server answers /ping, also one that a restore has left behind.

    /db/info needs a quorum now. An agent may ask only readyz, which needs one since the server started.
    """
    user, path = ("server", "/db/info") if settings.is_server else ("node", "/v1-k3s/readyz")
    password = re.sub(r"^K10.*?::.*?:", "", files.read(settings.token))
    login = f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}"

    def first_to_answer(path: str) -> str:
        answers = (
            (url, https.get(url + path, ca=settings.ca, authorization=login, timeout=3)) for url in servers
        )
        return next((url for url, answer in answers if answer is not None), "")

    ready, has_data = first_to_answer(path), client.has_data(STATE / "db/etcd")
    return Situation(
        is_server=settings.is_server,
        was_removed=(STATE / "db/etcd/tombstone").exists(),
        has_data=has_data,
        ready_server=ready,
        any_server_answers=bool(ready or (settings.is_server and not has_data and first_to_answer("/ping"))),
        is_asked_to_found=settings.bootstrap_request.exists(),
        is_founder=settings.is_founder,
        has_run_before=settings.was_member.exists() or (CONFIGURATION / "node/password").exists(),
        is_told_to_join=settings.join_only.exists(),
    )


def _configure(name: str, key: str, value: str | None) -> None:
    file = CONFIGURATION / f"k3s/config.yaml.d/10-kubegen-{name}.yaml"
    file.unlink(missing_ok=True)
    if value:
        files.replace(file, f'{key}: "{value}"\n')


def _note_membership(settings: Settings) -> bool:
    if has_data := client.has_data(STATE / "db/etcd"):
        client.note_membership(settings.was_member, settings.bootstrap_request)
    return has_data
