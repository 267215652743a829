"""The generated files that this repository holds. `python -m tests.committed` makes them anew."""

import shutil
import tempfile
from pathlib import Path

from kubegen.project import Project, job
from kubegen.project.result import RenderOptions
from kubegen.render import inputs
from tests import reference

ROOT = Path(__file__).parents[1]
VM_TESTS = ("single", "ipv6-impermanent", "dual-stack-external-etcd", "k3s")
FOLDERS = {"ha": "hosts"} | {name: f"tests/vm/{name}/hosts" for name in VM_TESTS}


def wanted() -> dict[str, bytes]:
    files = {"flake.lock": inputs.flake_lock((inputs.NIXPKGS, *inputs.OPTIONAL))}
    files["docs/reference/inventory.md"] = reference.inventory().encode()
    files["docs/reference/commands.md"] = reference.commands().encode()
    files["docs/reference/keys.md"] = reference.keys().encode()
    for name, folder in FOLDERS.items():
        with tempfile.TemporaryDirectory() as out:
            job.render(Project.open(ROOT / f"examples/{name}.yaml", Path(out)), RenderOptions(keys=False))
            for path in Path(out, "hosts").rglob("*.nix"):
                if name == "ha" or path.name != "configuration.nix":
                    files[f"{folder}/{path.relative_to(Path(out, 'hosts'))}"] = path.read_bytes()
    return files


def present() -> set[str]:
    return {
        str(path.relative_to(ROOT)) for folder in FOLDERS.values() for path in (ROOT / folder).rglob("*.nix")
    }


if __name__ == "__main__":
    contents = wanted() | {"docs/reference/options.md": reference.options().encode()}
    for folder in ("hosts", "tests/vm"):
        shutil.rmtree(ROOT / folder, ignore_errors=True)
    for path, content in contents.items():
        (ROOT / path).parent.mkdir(parents=True, exist_ok=True)
        (ROOT / path).write_bytes(content)
    for name in VM_TESTS:
        (ROOT / "tests/vm" / name / "modules").symlink_to("../../../modules")
