"""The commands that build and copy systems, and what is asked before them."""

import subprocess
from dataclasses import replace

import pytest

from kubegen.errors import KubegenError
from kubegen.nix.building import Builder
from kubegen.nix.flags import Flags
from kubegen.nix.preview import System
from kubegen.ssh.host import Host
from kubegen.support import process
from tests.site import cluster_of, described

SYSTEM = System("/nix/store/a.drv", "/nix/store/a", "x86_64-linux", "x86_64-linux", "26.11", "cp1", False)
FROM_SOURCE = {"version": "1.35.4", "derivation": "/nix/store/k.drv", "path": "/nix/store/k"}
SETTINGS = (
    b'{"builders": {"value": ""}, "system": {"value": "x86_64-linux"}, "extra-platforms": {"value": []}}'
)


@pytest.fixture
def deliver(monkeypatch):
    """Returns all that was run or said. `answers` are by a word of the command, and None is a failure."""

    def deliver(ssh="{}", passed="", system=SYSTEM, dry_run=False, **answers):
        done, answers = [], {"room": b"9999999999", "--json": SETTINGS} | answers

        def run(command, *_, **__):
            done.append(line := " ".join(map(str, command)))
            answer = next((answer for word, answer in reversed(answers.items()) if word in line), b"")
            return subprocess.CompletedProcess(command, answer is None, answer)

        monkeypatch.setattr(process, "run", run)
        monkeypatch.setattr(process, "stream", run)
        monkeypatch.setattr(Host, "run", lambda _, *words, **__: run(words[1:]).stdout)
        cluster = cluster_of(described("", f"cp1: {{role: control-plane, address: 192.0.2.11, ssh: {ssh}}}"))
        hosts = {"cp1": Host.for_node(cluster, cluster.nodes[0])}
        Builder(hosts, {"cp1": system}, Flags.parse(passed.split()), done.append, dry_run).build_and_copy()
        return "\n".join(done)

    return deliver


def test_a_builders_unsigned_paths_may_enter_this_machines_own_store(deliver):
    assert "copy --from ssh://big --no-check-sigs /nix/store/a" in deliver(
        "{local: true}", "--build-host big"
    )
    assert " copy " not in deliver("{local: true}")


def test_a_user_whom_nix_does_not_trust_is_refused_unless_the_paths_are_signed(deliver):
    untrusted = {"trust": b'{"trusted":0,"url":"daemon"}'}
    with pytest.raises(KubegenError, match="does not trust admin"):
        deliver("{user: admin}", **untrusted)
    assert "copying its system" in deliver("{user: admin}", **untrusted, **{"secret-key-files": b"/key\n"})


def test_compiling_kubernetes_is_announced_and_is_no_part_of_a_dry_run(deliver):
    system, absent = replace(SYSTEM, compiles=FROM_SOURCE), {"path-info /nix/store/k": None}
    assert "lacks Kubernetes 1.35.4, so it must be compiled" in deliver(system=system, **absent)
    with pytest.raises(KubegenError, match=r"nix build /nix/store/k\.drv"):
        deliver(system=system, dry_run=True, **absent)
    assert "compiled" not in deliver(system=system, dry_run=True)
