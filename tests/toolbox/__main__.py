"""Install ahead of time what the tests would install on first use, and say what cannot be had."""

from concurrent.futures import ThreadPoolExecutor

from . import find
from .sources import DEBIAN, Unavailable

PROGRAMS = ("nix", "nix-instantiate", "openssl", "age", "sops", "nixpkgs-fmt", "kubeadm", "helm", "tofu")


def report(name: str) -> str:
    try:
        return f"{name}: {DEBIAN.require() if name == 'lab nodes' else find(name)}"
    except Unavailable as error:
        return f"{name}: not available, so its tests will skip ({error})"


with ThreadPoolExecutor(len(PROGRAMS)) as pool:
    for line in pool.map(report, (*PROGRAMS, "lab nodes")):
        print(line, flush=True)
