"""Each mistake is refused at its own line, alone, and nothing is written."""

import base64
import re
import subprocess
from pathlib import Path

import pytest

from tests.toolbox import program
from tests.unit.machines.inventories import DNS, KEY, METAL, OPENSTACK, PROXMOX, Tree, kubegen, varied, write

CLOUD, PVE, MACHINE = "provider.openstack", "provider.proxmox", "nodes.w1.machine"

# Each row has the inventory, the change to it, what the message says, and how its line starts.
MISTAKES = [
    (OPENSTACK, {"nodes.w1.address": "198.51.100.9"}, "outside the subnet 192.0.2.0/24", "address: 198"),
    (OPENSTACK, {"nodes.w1.address": "192.0.2.1"}, "from 192.0.2.2 to 192.0.2.246", "address: 192.0.2.1"),
    (OPENSTACK, {"nodes.w1.address": "192.0.2.247"}, "OpenStack's own use", "address: 192.0.2.247"),
    (OPENSTACK, {"nodes.w1.address": "192.0.2.21/25"}, "another prefix length", "address: 192.0.2.21/25"),
    (OPENSTACK, {"apiServer.vip": "198.51.100.9"}, "outside the subnet", "vip:"),
    (OPENSTACK, {"network.services": "192.0.2.128/25"}, "overlaps the cluster's own range", "subnet:"),
    (OPENSTACK, {f"{CLOUD}.subnet": "192.0.2.0/29"}, "too small", "subnet:"),
    (OPENSTACK, {f"{CLOUD}.dnsServers": "2001:db8::53"}, "no IPv6 subnet", "dnsServers:"),
    (OPENSTACK, {f"{CLOUD}.allowFrom": ...}, "required", "openstack:"),
    (OPENSTACK, {f"{CLOUD}.password": "x"}, "clouds.yaml", "password:"),
    (OPENSTACK, {f"{CLOUD}.insecure": True}, "always verified", "insecure:"),
    (OPENSTACK, {f"{MACHINE}.flavor": None}, "w1 has no flavor", "w1:"),
    (OPENSTACK, {f"{MACHINE}.image": None}, "w1 has no image", "w1:"),
    (OPENSTACK, {f"{MACHINE}.cores": 2}, "only proxmox has this key", "cores:"),
    (OPENSTACK, {f"{MACHINE}.volumeSize": 50}, "with its unit", "volumeSize:"),
    (OPENSTACK, {f"{MACHINE}.volumeSize": "50GB"}, "Write 47GiB", "volumeSize:"),
    (OPENSTACK, {"defaults.gateway": "192.0.2.1"}, "the router that kubegen makes", "gateway:"),
    (OPENSTACK, {PVE: PROXMOX["provider"]["proxmox"]}, "exactly one", "provider:"),
    (PROXMOX, {f"{MACHINE}.host": None}, "w1 has no host", "w1:"),
    (PROXMOX, {MACHINE: None}, "w1 has no host", "w1:"),
    (PROXMOX, {f"{MACHINE}.flavor": "small"}, "only openstack has this key", "flavor:"),
    (PROXMOX, {f"{MACHINE}.public": True}, "no public bridge", "public:"),
    (PROXMOX, {f"{MACHINE}.memory": "1GiB"}, "at least 1536MiB", "memory:"),
    (PROXMOX, {f"{MACHINE}.tags": "a b"}, "not a tag", "tags:"),
    (PROXMOX, {f"{PVE}.template": 9000}, "`iso` or `template`", "proxmox:"),
    (PROXMOX, {f"{PVE}.iso": ...}, "`iso` or `template`", "proxmox:"),
    (PROXMOX, {f"{PVE}.endpoint": "http://pve.example.org"}, "not an https URL", "endpoint:"),
    (
        PROXMOX,
        {f"{PVE}.iso": ..., f"{PVE}.template": 9000, f"{MACHINE}.installer": True},
        "has no installer ISO",
        "installer:",
    ),
    (PROXMOX, {"nodes.w1.system": "aarch64-linux"}, "x86_64 only", "system:"),
    (METAL, {f"{MACHINE}.host": "pve1"}, "only proxmox has this key", "host:"),
    (METAL, {f"{MACHINE}.public": True}, "no effect", "public:"),
    (METAL, {f"{MACHINE}.installDisk": "sda"}, "does not choose a disk", "installDisk:"),
    (METAL, {f"{MACHINE}.installDisk": "/dev/sda /dev/sdb"}, "does not choose a disk", "installDisk:"),
    (METAL, {f"{MACHINE}.installDisk": "/dev/sd*"}, "does not choose a disk", "installDisk:"),
    (METAL, {f"{MACHINE}.installDisk.model": "x"}, "does not choose a disk", "installDisk:"),
    (METAL, {f"{MACHINE}.installDisk.size": "< 60"}, "with its unit", "installDisk:"),
    (METAL, {f"{MACHINE}.disko": "out/absent.nix"}, "no Nix file", "disko:"),
    (METAL, {f"{MACHINE}.network": "out/absent.nix"}, "there is no Nix file", "network:"),
    (METAL, {f"{MACHINE}.diskKeys": {"/tmp/k": "../k"}}, "encrypts nothing", "diskKeys:"),
    (METAL, {f"{MACHINE}.diskKeys": {"/tmp/$(reboot)": "../k"}}, "cannot hold a key", "/tmp/$"),
    (METAL, {f"{MACHINE}.diskKeys": {"/mnt/k": "../k"}}, "cannot hold a key", "/mnt/k:"),
    (METAL, {"nodes.w1.gateway": None}, "no route off its link", "gateway: null"),
    (METAL, {"nodes.w1.gateway": "198.51.100.1"}, "is not on 192.0.2.0/24", "gateway: 198"),
    (METAL, {"nodes.w1.gateway": "192.0.2.21"}, "own address", "gateway: 192.0.2.21"),
    (METAL, {"nodes.w1.gateway": ["192.0.2.1", "fe80::1"]}, "a node with an IPv6 address", "gateway:"),
    (METAL, {MACHINE: None, "nodes.w1.gateway": "192.0.2.2"}, "a node with `machine`", "gateway: 192.0.2.2"),
    (METAL, {"defaults.ssh": ...}, "nobody could log in", "machine:"),
    (METAL, {"defaults.ssh.authorizedKeys": "absent.pub"}, "cannot read", "authorizedKeys:"),
    (METAL, {"defaults.ssh.authorizedKeys": KEY[:60]}, "not a whole SSH public key", "authorizedKeys:"),
    (METAL, {"defaults.ssh.authorizedKeys": f"restrict {KEY}"}, "without options", "authorizedKeys:"),
    (METAL, {"nodes.w1.persistence": "/$(reboot)"}, "cannot mount", "persistence:"),
    (METAL, {"nodes.w1.persistence": "/boot/state"}, "cannot mount", "persistence:"),
    (METAL, {"nodes.w1.persistence": "/persist", "nodes.w1.keyDir": "/keys"}, "wiped", "keyDir:"),
    (METAL, {"dns.digitalocean.domain": "example.org"}, "no name to make records for", "dns:"),
    (METAL, DNS | {"apiServer.endpoint": "api.myexample.org"}, "is not in example.org", "domain:"),
    (METAL, DNS | {"dns.digitalocean.token": "x"}, "DIGITALOCEAN_TOKEN", "token:"),
]


def refusal(folder: Path, tree: Tree) -> str:
    result = kubegen("render", write(folder, tree), "--out", folder / "out", "--no-keys")
    assert result.exit_code == 1
    assert not (folder / "out").exists()
    return result.output


@pytest.mark.parametrize(
    ("tree", "changes", "message", "line"), MISTAKES, ids=[mistake[2] for mistake in MISTAKES]
)
def test_a_mistake_is_refused(tmp_path: Path, tree: Tree, changes: Tree, message: str, line: str) -> None:
    output = refusal(tmp_path, varied(tree, changes))
    assert message in output
    (number,) = re.findall(r"cluster\.yaml:(\d+): error", output)
    assert (tmp_path / "cluster.yaml").read_text().splitlines()[int(number) - 1].strip().startswith(line)


def test_a_shared_setting_may_concern_only_some_nodes(tmp_path: Path) -> None:
    assert kubegen("validate", write(tmp_path, varied(METAL, {MACHINE: None}))).exit_code == 0


def test_an_address_without_a_prefix_length_is_a_warning(tmp_path: Path) -> None:
    result = kubegen("validate", write(tmp_path, varied(METAL, {"nodes.w1.address": "192.0.2.21"})))
    assert result.exit_code == 0
    assert "192.0.2.21/24" in result.output


def test_more_resolvers_than_neutron_usually_takes_are_a_warning(tmp_path: Path) -> None:
    for count, warns in ((5, False), (6, True)):
        tree = varied(OPENSTACK, {f"{CLOUD}.dnsServers": [f"198.51.100.{n + 1}" for n in range(count)]})
        result = kubegen("validate", write(tmp_path, tree))
        assert (result.exit_code, "at most 5 resolvers" in result.output) == (0, warns)


def test_a_password_in_the_endpoint_is_not_repeated(tmp_path: Path) -> None:
    tree = varied(PROXMOX, {f"{PVE}.endpoint": "https://root:hunter2@pve.example.org"})
    assert "hunter2" not in refusal(tmp_path, tree)


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_real_public_keys_are_taken_and_private_ones_refused_unseen(tmp_path: Path, kind: str) -> None:
    subprocess.run([program("ssh-keygen"), "-q", "-t", kind, "-N", "", "-f", tmp_path / "id"], check=True)
    public = (tmp_path / "id.pub").read_text().strip()
    (tmp_path / "team").write_bytes(f"\ufeff# the team\r\n{public}\r\n\r\n{KEY}\r\n".encode())
    file = write(tmp_path, varied(METAL, {"defaults.ssh.authorizedKeys": "team"}))
    assert kubegen("render", file, "--no-keys").exit_code == 0
    assert re.findall(r'"((?:ssh|ecdsa)-.*)"', (tmp_path / "hosts/cp/machine.nix").read_text()) == [
        public,
        KEY,
    ]

    output = refusal(tmp_path, varied(METAL, {"defaults.ssh.authorizedKeys": "id"}))
    assert "this is a private key" in output
    assert not any(line in output for line in (tmp_path / "id").read_text().splitlines())


def test_a_key_that_has_the_right_form_but_is_no_key_is_refused(tmp_path: Path) -> None:
    def public(*fields: bytes) -> str:
        blob = b"".join(len(field).to_bytes(4) + field for field in fields)
        return f"{fields[0].decode()} {base64.b64encode(blob).decode()}"

    for key in (public(b"ssh-ed25519", bytes(31)), public(b"ecdsa-sha2-nistp256", b"nistp256", b"\x04" * 65)):
        tree = varied(METAL, {"defaults.ssh.authorizedKeys": key})
        assert "not a whole SSH public key" in refusal(tmp_path, tree)
    on_a_token = public(b"sk-ssh-ed25519@openssh.com", bytes(range(32)), b"ssh:")
    file = write(tmp_path, varied(METAL, {"defaults.ssh.authorizedKeys": on_a_token}))
    assert kubegen("validate", file).exit_code == 0
