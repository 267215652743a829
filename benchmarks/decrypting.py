"""Renders of a repository with encrypted files, against sops on each of them."""

import os
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measuring import KUBEGEN, Cost, new_site, side_by_side, timed
from tests.toolbox import program

SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {{ name: s{0} }}\nstringData: {{ word: word-{0} }}\n"
LIBRARY = "from pathlib import Path; from kubegen import Project; Project.open(Path('cluster.yaml')).render()"


def rows(parent: Path) -> Iterator[tuple[str, Cost, str, Cost]]:
    identity, sops = parent / "identity", program("sops")
    subprocess.run([program("age-keygen"), "-o", identity], check=True, capture_output=True)
    key = subprocess.check_output([program("age-keygen"), "-y", identity], text=True).strip()
    environment = os.environ | dict.fromkeys(("KUBEGEN_IDENTITY", "SOPS_AGE_KEY_FILE"), str(identity))
    environment["PATH"] = f"{sops.parent}{os.pathsep}{environment['PATH']}"
    encrypt = [sops, "--encrypt", f"--age={key}", "--filename-override=a.yaml", "/dev/stdin"]
    contents = [subprocess.check_output(encrypt, input=SECRET.format(n).encode()) for n in range(200)]

    def site(count: int) -> Path:
        (folder := new_site(parent, 3) / "secrets").mkdir()
        for number, content in enumerate(contents[:count]):
            (folder / f"{number}.yaml").write_bytes(content)
        with (folder.parent / "cluster.yaml").open("a") as inventory:
            inventory.write("manifests: { secrets: secrets }\n" if count else "")
        return folder.parent

    def first(count: int, *command: str) -> Cost:
        return timed(command, site(count), environment)

    render = (*KUBEGEN, "render")
    by_sops = ("sh", "-ec", 'for file in secrets/*; do sops --decrypt "$file"; done')
    for count in (3, 200):
        commands = (render, (KUBEGEN[0], "-c", LIBRARY), by_sops)
        sides = [*(partial(first, count, *command) for command in commands), partial(first, 0, *render)]
        ours, library, decrypting, plain = side_by_side(5, *sides)
        reference = "a render without them, and sops on each", Cost(decrypting.seconds + plain.seconds)
        yield f"first render with {count} sops files", ours, *reference
        yield "the same through the library", library, *reference
    again = [partial(timed, render, site(count), environment) for count in (200, 0)]
    side_by_side(1, *again)
    ours, plain = side_by_side(5, *again)
    yield "render with 200 unchanged sops files", ours, "without them", plain
