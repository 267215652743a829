"""Builds the real providers from their Go modules, into a mirror that OpenTofu installs from.

`python -m tests.tofu.providers` builds them ahead of the tests.
"""

import json
from pathlib import Path

from kubegen.providers.openstack.resources import PIN as OPENSTACK
from kubegen.providers.proxmox.resources import PIN as PROXMOX
from tests.toolbox.sources import Source, Unavailable, progress, run

# Optimisation and debugging information would double the time, and no test needs either.
_QUICKLY = ("-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w", "-buildvcs=false")


def _go(*arguments: str | Path) -> str:
    return run("go", *arguments, settings={"CGO_ENABLED": "0", "GOGC": "400"})


def _build(mirror: Path, what: tuple[str, ...]) -> None:
    module, source, version = what
    code = json.loads(_go("mod", "download", "-json", f"{module}@v{version}"))["Dir"]
    platform = "_".join(_go("env", "GOOS", "GOARCH").split())
    program = f"terraform-provider-{source.partition('/')[2]}_v{version}"
    target = mirror / "registry.opentofu.org" / source / version / platform / program
    progress(f"Building the provider {source} {version}. This happens once.")
    _go("build", "-C", code, *_QUICKLY, "-o", target, ".")


MIRRORS = {
    provider.name: Source(f"provider-{provider.name}", (module, provider.source, provider.version), _build)
    for provider, module in (
        (OPENSTACK, "github.com/terraform-provider-openstack/terraform-provider-openstack/v3"),
        (PROXMOX, "github.com/bpg/terraform-provider-proxmox"),
    )
}

if __name__ == "__main__":
    for name, mirror in MIRRORS.items():
        try:
            print(f"{name}: {mirror.require()}", flush=True)
        except Unavailable as error:
            print(f"{name}: not available, so its tests will skip ({error})", flush=True)
