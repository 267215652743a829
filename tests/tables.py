"""`python -m tests.tables` makes the tables of flags and settings anew from the programs."""

import json
import re
import subprocess
from pathlib import Path

from kubegen.inventory.programs import table
from kubegen.inventory.programs.table import FOLDER
from kubegen.support import resources
from tests.toolbox import go

SOURCES = Path(go.__file__).with_name("tables")
BUILDS = {
    f"kubernetes-{go.KUBERNETES.minor}": go.KUBERNETES,
    f"kubernetes-{go.PREVIOUS_KUBERNETES.minor}": go.PREVIOUS_KUBERNETES,
    f"etcd-{go.ETCD.minor}": go.ETCD,
}
LACKING = resources.MODULES / "programs/lacking-gates.toml"
# With these, a program ends just after it has set its gates.
ENDS_EARLY = {"kubelet": "--node-labels=kubernetes.io/refused=", "kube-proxy": "--write-config-to=/dev/null"}


def helped(program: Path) -> set[str]:
    """Return the flags that the program's `--help` shows."""
    text = subprocess.run([program, "--help"], capture_output=True, text=True).stdout
    return set(re.findall(r"^ {2,6}(?:-\w, )?--([a-z0-9-]+)", text, re.MULTILINE))


def made(name: str) -> str:
    build, upstream = BUILDS[name], name.partition("-")[0]
    release = {"release": build.version} | json.loads(build.output_of(SOURCES / f"{upstream}.go"))
    if build is go.ETCD:
        # Its main package adds a few to those of the library. The help also shows some that are gone.
        etcd, flags = build.program("etcd"), release["programs"]["etcd"]["flags"]
        for flag in helped(etcd) - flags.keys():
            stderr = subprocess.run([etcd, "--version", f"--{flag}=?"], capture_output=True, text=True).stderr
            if "not defined" not in stderr:
                flags[flag] = {"default": "", "type": "string"}
    else:
        for program, own in release["programs"].items():
            own["lacksGates"] = _lacking(build.program(program), release["gates"])
    return _lines(release) + "\n"


def _lacking(program: Path, gates: dict) -> list[str]:
    """Find the gates that a program lacks. Each run names the first that it does not know."""
    lacking = []
    while True:
        listing = ",".join(
            f"{gate}={facts['default']}" for gate, facts in gates.items() if gate not in lacking
        )
        words = [program, f"--feature-gates={listing}", ENDS_EARLY.get(program.name, "--version")]
        stderr = subprocess.run(words, capture_output=True, text=True, timeout=60).stderr
        if not (unknown := re.search(r"unrecognized feature gate: (\w+)", stderr)):
            return sorted(lacking)
        lacking.append(unknown[1])


def for_the_modules() -> str:
    """Return the gates that each program lacks in any version, though another has them."""
    names = table.every_version("kubelet")[0].table["programs"]
    lacking = {
        name: {gate for program in table.every_version(name) for gate in program.lacks_gates}
        for name in names
    }
    lines = (f"{name} = {json.dumps(sorted(gates))}\n" for name, gates in lacking.items() if gates)
    return "# Feature gates that only the other programs have. Made from the programs.\n" + "".join(lines)


def _lines(value: object, indent: str = "") -> str:
    """Format JSON with a line for each flag, field or gate, so that a new version makes a readable diff."""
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
    LACKING.write_text(for_the_modules())
