"""Run `kubegen-node COMMAND [SETTINGS] ARGUMENT...`, and print the command's result as JSON.

Each command is a module with a function `main`. If the module has a class `Settings`, the first argument is
a JSON file with its fields, which the NixOS modules write.
"""

import json
import sys
from dataclasses import asdict
from importlib import import_module

from kubegen_node import settings
from kubegen_node.process import Refusal

COMMANDS = {
    "agent": "agent.commands",
    "bootstrap": "etcd.bootstrap",
    "certificates": "keys.certificates",
    "changes": "changes",
    "check-versions": "check_versions",
    "checkpoints": "containers.checkpoints",
    "clean": "clean",
    "cni": "network.cni",
    "defragment": "etcd.defragment",
    "epoch": "keys.epoch",
    "etcd": "etcd.start",
    "health": "health",
    "images": "containers.images",
    "k3s": "k3s",
    "keys": "keys.load",
    "peers": "network.follow",
    "probe": "probe",
    "registries": "containers.registries",
    "routes": "network.routes",
    "scratch": "etcd.scratch",
    "snapshot": "etcd.snapshot",
    "trial": "trial.commands",
    "unseal": "keys.unseal",
    "upload": "etcd.upload",
    "wireguard": "network.wireguard",
}


def main(command: str = "", *arguments: str) -> object:
    if command not in COMMANDS:
        raise Refusal(f"usage: kubegen-node {' | '.join(COMMANDS)}")
    module = import_module(f"kubegen_node.{COMMANDS[command]}")
    if not hasattr(module, "Settings"):
        return module.main(*arguments)
    file, *rest = arguments
    loaded = settings.load(module.Settings, file)
    return None if rest == ["--check-settings"] else module.main(loaded, *rest)


try:
    if (result := main(*sys.argv[1:])) is not None:
        print(json.dumps(result, default=asdict))
except (Refusal, OSError) as error:
    sys.exit(str(error))
