"""Operations against nixpkgs itself: nixos-rebuild's own parser, and what real hosts say of themselves."""

import json
import subprocess

import pytest

from kubegen._compat import rebuild
from kubegen.project import Project
from kubegen.remote.ssh import Host
from tests.site import cluster_of, described
from tests.toolbox import nix, program

PARSE = """
import json, sys
from nixos_rebuild import parse_args
from nixos_rebuild.models import Flake
from nixos_rebuild.process import Remote

args, _ = parse_args(sys.argv[1:])
target = Remote.from_arg(args.target_host)
print(json.dumps({
    "action": args.action,
    "flake": str(Flake.from_arg(args.flake, target)),
    "target": target and target.ssh_host(),
    "options": target and target.opts,
    "builds_there": args.build_host is not None and args.build_host == args.target_host,
    "sudo": args.elevator.elevates,
    "inputs": args.override_input,
}))
"""


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("address: 192.0.2.11", {"target": "root@192.0.2.11", "sudo": False, "builds_there": False}),
        ("address: '2001:db8::1'", {"target": "root@2001:db8::1"}),
        (
            "address: 192.0.2.11, flakeAttr: my.box, "
            "ssh: {host: box, user: admin, buildOnTarget: true, identityFile: /my keys/it's}",
            {
                "target": "admin@box",
                "sudo": True,
                "builds_there": True,
                "flake": '.#nixosConfigurations."my.box"',
            },
        ),
        ("address: 192.0.2.11, ssh: {local: true}", {"target": None, "options": None}),
    ],
)
def test_nixos_rebuild_understands_its_arguments(node, expected):
    source = nix.nixos_rebuild_source()
    cluster = cluster_of(described("", f"cp1: {{role: control-plane, {node}}}"))
    host = Host.of(cluster, cluster.nodes[0])
    result = subprocess.run(
        [
            program("python3.13"),
            "-B",
            "-c",
            PARSE,
            *rebuild.command(host, ["--override-input", "a", "path:/b"]),
        ],
        env={"PYTHONPATH": str(source), **rebuild.environment(host)},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, ""), "a deprecated flag would show here"
    usual = {
        "action": "switch",
        "flake": '.#nixosConfigurations."cp1"',
        "options": host.options,
        "inputs": [["a", "path:/b"]],
    }
    found = json.loads(result.stdout)
    assert found == found | usual | expected


@pytest.mark.parametrize(("top", "unit"), [("", "etcd"), ("distribution: k3s", "k3s")])
def test_a_preview_tells_the_role_the_placeholder_and_who_may_log_in(site, monkeypatch, top, unit):
    site.write(described(f"kubernetesVersion: '1.36'\ndefaults: {{modules: ssh.nix}}\n{top}"))
    (site / "key.pub").write_text("ssh-ed25519 FromAFile\n")
    (site / "ssh.nix").write_text("""{
      services.openssh = { enable = true; ports = [ 2222 ]; settings.PermitRootLogin = "no"; };
      users.users.root.openssh.authorizedKeys.keys = [ "ssh-ed25519 Written" ];
      users.users.root.openssh.authorizedKeys.keyFiles = [ ./key.pub ];
    }""")
    site.render("--no-keys")
    for name, value in nix.environment().items():
        monkeypatch.setenv(name, value)
    cluster = Project.open(site.folder).cluster()

    found = rebuild.evaluate(site.folder, Host.of(cluster, cluster.nodes[0]), nix.overrides("nixpkgs"))
    assert found.placeholder
    assert (found.facts["NODE"], found.facts["KUBELET"], found.facts["MEMBERS"]) == ("cp1", "1.36", "cp1")
    assert list(found.units) == [unit]
    assert (found.login.sshd, found.login.ports, found.login.permitted) == (True, [2222], False)
    assert found.login.keys.split() == ["ssh-ed25519", "Written", "ssh-ed25519", "FromAFile"]
