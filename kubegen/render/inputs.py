"""Define the flake's inputs: those that kubegen pins, and those that an inventory names."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations

from kubegen.cluster import Cluster, channels
from kubegen.cluster.deriving import KUBERNETES
from kubegen.inventory.types.freeform import Json
from kubegen.render import nix


@dataclass(frozen=True)
class Input:
    name: str
    owner: str
    rev: str
    last_modified: int
    nar_hash: str
    ref: str | None = None
    # As plain sources, the others do not pull their own development inputs into the user's lock.
    is_flake: bool = False

    @property
    def declaration(self) -> Json:
        url = "/".join(filter(None, (f"github:{self.owner}", self.name, self.ref)))
        return {"url": url} if self.is_flake else {"url": url, "flake": False}

    @property
    def lock_entry(self) -> Json:
        repository = {"owner": self.owner, "repo": self.name, "type": "github"}
        pin = {"lastModified": self.last_modified, "narHash": self.nar_hash, "rev": self.rev}
        original = repository | ({"ref": self.ref} if self.ref else {})
        entry: Json = {"locked": repository | pin, "original": original}
        return entry if self.is_flake else entry | {"flake": False}


NIXPKGS = Input(
    name="nixpkgs",
    owner="NixOS",
    ref="nixos-unstable",
    rev="61b7c44c4073f0b827768aff0049561b5110ea5a",
    last_modified=1784356753,
    nar_hash="sha256-12KrbMiWLcf8m7pCvAtZh1ZrgF85ZXDXvfR/fWTKy84=",
    is_flake=True,
)
IMPERMANENCE = Input(
    name="impermanence",
    owner="nix-community",
    rev="7b1d382faf603b6d264f58627330f9faa5cba149",
    last_modified=1769548169,
    nar_hash="sha256-03+JxvzmfwRu+5JafM0DLbxgHttOQZkUtDWBmeUkN8Y=",
)
DISKO = Input(
    name="disko",
    owner="nix-community",
    rev="878ec37d6a8f52c6c801d0e2a2ad554c75b9353c",
    last_modified=1773506317,
    nar_hash="sha256-qWKbLUJpavIpvOdX1fhHYm0WGerytFHRoh9lVck6Bh0=",
)
OPTIONAL = (IMPERMANENCE, DISKO)
NIXOS_RELEASE = "26.11"  # NIXPKGS belongs to this release.
# A `kubernetesVersion` without a patch level gets one of these late ones.
PATCH_LEVELS = {"1.30": 14, "1.31": 14, "1.32": 13, "1.33": 13, "1.34": 4, "1.35": 12, "1.36": 8, "1.37": 3}


def needed(cluster: Cluster) -> tuple[Input, ...]:
    used = {
        NIXPKGS: True,
        IMPERMANENCE: any(node.settings.persistence for node in cluster.nodes),
        DISKO: any(node.settings.machine for node in cluster.nodes),
    }
    return tuple(pin for pin in used if used[pin])


def asked_for(cluster: Cluster) -> dict[str, Json]:
    """Return the inputs that follow from the key `nixpkgs`, if it is given, for Nix to lock."""
    if not (written := cluster.spec.nixpkgs):
        return {}
    url = written if ":" in written else f"github:NixOS/nixpkgs/{written}"
    inputs: dict[str, Json] = {"nixpkgs": {"url": url}}
    if release := kubernetes_source(cluster):
        inputs["kubernetes"] = {"url": f"github:kubernetes/kubernetes/v{release}", "flake": False}
    return inputs


def kubernetes_release(cluster: Cluster) -> str | None:
    """Return the version, if the inventory gives it in full. That very release must then run."""
    match = re.search(r"[0-9]+\.[0-9]+\.[0-9]+", str(cluster.inventory.source.root.get("kubernetesVersion")))
    return match[0] if match else None


def kubernetes_source(cluster: Cluster) -> str | None:
    """Return the release to build if nixpkgs turns out to have another version, which only Nix can tell."""
    spec = cluster.spec
    if not (spec.nixpkgs and cluster.distribution.builds_from_source):
        return None
    if in_full := kubernetes_release(cluster):
        return in_full
    packaged = channels.PACKAGED.get(channels.release_of(spec.nixpkgs))
    if cluster.version == (KUBERNETES if spec.nixpkgs == NIXPKGS.ref else packaged):
        return None
    return f"{cluster.version}.{PATCH_LEVELS.get(str(cluster.version), 0)}"


def nixos_release(cluster: Cluster) -> str:
    return channels.release_of(cluster.spec.nixpkgs or "") or NIXOS_RELEASE


def as_declared(name: str, lock: Json) -> str:
    """Return the line of a flake.nix that declares this input of another flake's lock."""
    node = lock["nodes"][lock["root"]]["inputs"][name]
    if isinstance(node, list):
        return f"{nix.name(name)}.follows = {nix.dumps('/'.join(node))};"
    entry = lock["nodes"][node]
    attributes = entry["original"] | ({} if entry.get("flake", True) else {"flake": False})
    bindings = " ".join(f"{key} = {nix.dumps(value)};" for key, value in attributes.items())
    return f"{nix.name(name)} = {{ {bindings} }};"


def flake_lock(inputs: Iterable[Input]) -> bytes:
    nodes = {pin.name: pin.lock_entry for pin in inputs}
    root = {"inputs": {name: name for name in nodes}}
    lock = {"nodes": {**nodes, "root": root}, "root": "root", "version": 7}
    return (json.dumps(lock, indent=2, sort_keys=True) + "\n").encode()


def untouched_locks() -> Iterator[bytes]:
    """Yield every flake.lock that this version writes. Any other is the user's."""
    for size in range(len(OPTIONAL) + 1):
        for chosen in combinations(OPTIONAL, size):
            yield flake_lock((NIXPKGS, *chosen))
