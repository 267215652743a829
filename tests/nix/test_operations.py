"""What real hosts say of themselves before they are built."""

import pytest

from kubegen.nix import hosts
from kubegen.project import Project
from tests.site import described
from tests.toolbox import nix


@pytest.mark.parametrize("top", ["", "distribution: k3s"])
def test_a_preview_tells_the_role_the_placeholder_and_who_may_log_in(site, monkeypatch, top):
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

    found = hosts.evaluate(site.folder, cluster.nodes, nix.overrides("nixpkgs"))["cp1"]
    assert found.placeholder
    assert (found.facts["NODE"], found.facts["KUBELET"], found.facts["MEMBERS"]) == ("cp1", "1.36", "cp1")
    assert (found.login.sshd, found.login.ports, found.login.permitted) == (True, [2222], False)
    assert found.login.keys.split() == ["ssh-ed25519", "Written", "ssh-ed25519", "FromAFile"]
