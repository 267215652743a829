"""Write the pod network's configuration once the uplink's MTU is known, since DHCP may bring one along."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubegen_node import files
from kubegen_node.network import links


@dataclass(frozen=True)
class Settings:
    address: str
    interface: str | None
    overhead: int
    configuration: dict[str, Any]
    file: Path


def main(settings: Settings) -> None:
    while not links.interface_of(settings.address):
        time.sleep(1)
    mtu = links.mtu_of(links.uplink(settings.address, settings.interface))
    settings.configuration["plugins"][0]["mtu"] = mtu - settings.overhead
    # containerd notices a rename inside the folder, but not a file that is moved into it.
    files.replace(settings.file, json.dumps(settings.configuration), 0o644)
