"""Runs `ansible-inventory` so that it cannot run or evaluate anything of the user's.

Ansible would run inventory scripts, the plug-ins beside an inventory or in ~/.ansible, and whatever an
ansible.cfg or an ANSIBLE_* variable names. So it gets a folder and settings of its own.
"""

import json
import os
import shlex
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kubegen.errors import KubegenError
from kubegen.support import files, process

_PROGRAM = "ansible-inventory"


class Refused(KubegenError):
    """Ansible cannot read an inventory. Its `output` may quote a secret, and is never shown."""

    def __init__(self, source: Path, output: str):
        remedy = f"To see why, run `{_PROGRAM} --list -i {shlex.quote(str(source))}`."
        super().__init__("Ansible cannot read this inventory", remedy, source)
        self.output = output


def list_inventory(contents: Mapping[str, str], source: Path, *options: str) -> dict[str, Any]:
    """Return what `--list` prints for `contents`, which stand for the user's file `source`.

    The files outside group_vars and host_vars are the inventories. A name that ends in a slash is a folder.
    """
    # pipx and uv do not put the programs of a dependency on the PATH.
    if not (program := shutil.which(_PROGRAM, path=sysconfig.get_path("scripts")) or shutil.which(_PROGRAM)):
        raise KubegenError(f"{_PROGRAM} is not on the PATH", "Install ansible-core, then try again.")
    with tempfile.TemporaryDirectory(prefix="kubegen-") as scratch:
        for name, text in {**contents, "ansible.cfg": ""}.items():
            files.make_folder(Path(scratch, name.rpartition("/")[0]), private=True)
            if not name.endswith("/"):
                Path(scratch, name).write_text(text, encoding="utf-8")
        settings = {
            "ANSIBLE_CONFIG": f"{scratch}/ansible.cfg",
            "ANSIBLE_HOME": scratch,
            "ANSIBLE_INVENTORY_PLUGINS": f"{scratch}/plugins",
            "ANSIBLE_VARS_PLUGINS": f"{scratch}/plugins",
            "ANSIBLE_INVENTORY_ENABLED": "yaml,ini",
            "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
            "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",  # Ansible insists on UTF-8
        }
        inherited = (name for name in os.environ.keys() - settings if name.lstrip("_").startswith("ANSIBLE_"))
        command = ["env", *(f"-u{name}" for name in inherited), os.path.realpath(program), "--list", *options]
        command += [f"--inventory={name}" for name in contents if "_vars/" not in name]
        result = process.run(command, env=settings, cwd=Path(scratch), check=False)
    if result.returncode:
        raise Refused(source, " ".join(result.stderr.decode(errors="replace").split()))
    return dict(json.loads(result.stdout))
