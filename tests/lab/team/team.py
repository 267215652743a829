"""Operators who share a repository, and machines whose roots are wiped at boot."""

import contextlib
import shutil
from pathlib import Path

from tests.lab.cluster import in_parallel
from tests.lab.node import Node
from tests.lab.site import Site
from tests.lab.workloads import Pod, manifest, pod_spec, ready_pods
from tests.toolbox import program

HOST_KEY = "/disk/ssh_host_ed25519_key"
DISK = f"""{{
  fileSystems."/disk" = {{ device = "/dev/vdb"; fsType = "ext4"; neededForBoot = true; }};
  environment.persistence."/disk".directories = [ "/var/lib/nixos" ];
  services.openssh.hostKeys = [{{ path = "{HOST_KEY}"; type = "ed25519"; }}];
}}"""
COMMON = """
name: team
defaults:
  modules: [disk.nix]
  persistence: /disk
"""
ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


class Team(Site):
    def __init__(self, inventory: str):
        super().__init__(COMMON + inventory, {"disk.nix": DISK})
        self.machines(*self.inventory["nodes"])

    def _boot(self, node: Node) -> None:
        node.start(bare=True)
        node.wait_until_succeeds(f"bash -c ': >/dev/tcp/{node.addresses[0]}/22'")
        self.known_hosts[node.name] = f"{node.addresses[0]} {node.succeed(f'cat {HOST_KEY}.pub').strip()}\n"

    def identity_of(self, operator: str) -> str:
        """Makes an age identity, and gives its public key."""
        self.run(program("age-keygen"), "-o", self.folder / f"{operator}.key")
        return self.run(program("age-keygen"), "-y", self.folder / f"{operator}.key").stdout.strip()

    def as_operator(self, operator: str) -> dict[str, str]:
        own = {"KUBEGEN_IDENTITY": f"{operator}.key", "XDG_DATA_HOME": f"{operator}-data"}
        return self.environment | {name: str(self.folder / path) for name, path in own.items()}

    def clone(self, name: str) -> Path:
        return shutil.copytree(self.flake, self.folder / name)

    def switch_all(self) -> None:
        """As `nixos-rebuild switch` alone would: no keys are pushed."""
        self.render()
        systems = self.systems(*self.nodes)
        in_parallel(lambda node: node.switch(systems[node.name]), self.nodes.values())

    def killed_at(self, *lines: str, command: tuple[str, ...]) -> None:
        """Runs kubegen, and kills it once it has said each of these things, in this order."""
        with contextlib.closing(self.following(*command)) as said:
            for wanted in lines:
                assert any(wanted in line for line in said), wanted

    def client(self) -> Pod:
        """A pod that has noted the token and the CA that it started with."""
        self.apply(manifest("v1", "Pod", "client", spec=pod_spec(f"cp -L {ACCOUNT}/* /; exec sleep 9999")))
        return ready_pods(self, "client", 1)[0]


def api_status(pod: Pod, token: str = f"{ACCOUNT}/token", ca: str = f"{ACCOUNT}/ca.crt") -> str:
    """What the API answers the pod at its Service; 000 if its certificate is not accepted."""
    curl = "chroot /host /usr/bin/curl -s -m 10 -o /dev/null -w '%{http_code}' --cacert /tmp/pod-ca"
    header = f'"Authorization: Bearer $(cat {token})"'
    return pod.run(f"cp {ca} /host/tmp/pod-ca; {curl} -H {header} https://10.96.0.1/api || true")
