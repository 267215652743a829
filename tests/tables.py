"""The tables of what each program can be told. `python -m tests.tables` makes them anew from the programs."""

import json
import re
import subprocess
from pathlib import Path

from kubegen.inventory.programs.table import FOLDER
from tests.toolbox import go

SOURCES = Path(go.__file__).with_name("tables")
BUILDS = {
    f"kubernetes-{go.KUBERNETES.minor}": go.KUBERNETES,
    f"kubernetes-{go.PREVIOUS_KUBERNETES.minor}": go.PREVIOUS_KUBERNETES,
    f"etcd-{go.ETCD.minor}": go.ETCD,
}


def helped(program: Path) -> set[str]:
    """The flags that the program's `--help` shows."""
    text = subprocess.run([program, "--help"], capture_output=True, text=True).stdout
    return set(re.findall(r"^ {2,6}(?:-\w, )?--([a-z0-9-]+)", text, re.MULTILINE))


def made(name: str) -> str:
    build, upstream = BUILDS[name], name.partition("-")[0]
    table = {"release": build.version} | json.loads(build.output_of(SOURCES / f"{upstream}.go"))
    if build is go.ETCD:
        # Its main package adds a few to those of the library. The help also shows some that are gone.
        etcd, flags = build.program("etcd"), table["programs"]["etcd"]["flags"]
        for flag in helped(etcd) - flags.keys():
            said = subprocess.run([etcd, "--version", f"--{flag}=?"], capture_output=True, text=True).stderr
            if "not defined" not in said:
                flags[flag] = {"default": "", "type": "string"}
    return _lines(table) + "\n"


def _lines(value: object, indent: str = "") -> str:
    """JSON with a line for each flag, field or gate, so that the next version makes a readable diff."""
    if not isinstance(value, dict | list) or len(short := json.dumps(value, sort_keys=True)) < 100:
        return json.dumps(value, sort_keys=True)
    inner = indent + " "
    if isinstance(value, list):
        items = [_lines(item, inner) for item in value]
    else:
        items = [f"{json.dumps(key)}: {_lines(value[key], inner)}" for key in sorted(value)]
    return f"{short[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{short[-1]}"


if __name__ == "__main__":
    contents = {FOLDER / f"{name}.json": made(name) for name in BUILDS}
    for old in FOLDER.glob("*.json"):
        old.unlink()
    for file, content in contents.items():
        file.write_text(content)
