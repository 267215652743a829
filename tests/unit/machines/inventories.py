"""These are small inventories with machines, and the means to vary and render them."""

import json
from pathlib import Path
from typing import Any

import yaml
from click.testing import CliRunner, Result

from kubegen.cli import main

EXAMPLES = Path(__file__).parents[3] / "examples"
KEY = (EXAMPLES / "operator.pub").read_text().strip()
VOLUMES = {
    "cp": "11111111-aaaa-4aaa-8aaa-111111111111",
    "w1": "22222222-bbbb-4bbb-8bbb-222222222222",
}
FLOATING_IP = "203.0.113.77"

Tree = dict[str, Any]

OPENSTACK: Tree = {
    "name": "demo",
    "provider": {
        "openstack": {"externalNetwork": "public", "subnet": "192.0.2.0/24", "allowFrom": "203.0.113.0/24"}
    },
    "defaults": {"machine": {"image": "debian", "flavor": "small"}, "ssh": {"authorizedKeys": KEY}},
    "nodes": {
        "cp": {"role": "control-plane", "address": "192.0.2.10", "machine": {"public": True}},
        "w1": {"address": "192.0.2.21"},
    },
}
METAL: Tree = {
    "name": "demo",
    "defaults": {"machine": {}, "gateway": "192.0.2.1", "ssh": {"authorizedKeys": KEY}},
    "nodes": {
        "cp": {"role": "control-plane", "address": "192.0.2.10/24"},
        "w1": {"address": "192.0.2.21/24"},
    },
}


def varied(tree: Tree, changes: Tree) -> Tree:
    """Return a copy with a value at machine dotted path, or without one where it is `...`."""
    result: Tree = json.loads(json.dumps(tree))
    for path, value in changes.items():
        *parents, last = path.split(".")
        place = result
        for key in parents:
            place = place.setdefault(key, {})
        if value is ...:
            del place[last]
        else:
            place[last] = value
    return result


PROXMOX = varied(
    METAL,
    {
        "provider.proxmox": {"endpoint": "https://pve.example.org:8006", "iso": "local:iso/nixos.iso"},
        "defaults.machine.host": "pve1",
    },
)
DNS = {"apiServer.endpoint": "api.example.org", "dns.digitalocean.domain": "example.org"}


def write(folder: Path, tree: Tree) -> Path:
    folder.mkdir(exist_ok=True)
    (folder / "cluster.yaml").write_text(yaml.safe_dump(tree, sort_keys=False))
    return folder / "cluster.yaml"


def kubegen(*words: str | Path, stdin: str = "") -> Result:
    return CliRunner().invoke(main, [str(word) for word in words], input=stdin)


def render(folder: Path, tree: Tree, *, keys: bool = False) -> Path:
    """Render into `folder`. The key store, if wanted, lies beside it."""
    file = write(folder, varied(tree, {"keys.store": "../keys"}))
    result = kubegen("render", file, *([] if keys else ["--no-keys"]))
    assert result.exit_code == 0, result.output
    return folder


def outputs(cluster: str = "demo", **machines: Tree | None) -> str:
    """Return what `tofu output -json` gives once OPENSTACK has been applied."""
    made = {
        "cp": {"publicAddresses": [FLOATING_IP], "volumeId": VOLUMES["cp"]},
        "w1": {"publicAddresses": [], "volumeId": VOLUMES["w1"]},
    } | machines
    value = {"cluster": cluster, "machines": {name: machine for name, machine in made.items() if machine}}
    return json.dumps({"kubegen": {"sensitive": False, "value": value}})


def locked(folder: Path) -> Tree:
    machines: Tree = json.loads((folder / "cluster.lock.json").read_text())["machines"]
    return machines
