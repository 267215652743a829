"""Any value survives the serialiser and real Nix. This needs no nixpkgs."""

import json
import shutil
import subprocess

from hypothesis import example, given, settings
from hypothesis import strategies as st

from kubegen.render.nix import Path, dumps
from tests.site import ROOT
from tests.toolbox import nix, program

PIECES = [
    "$",
    "{",
    "}",
    "\\",
    '"',
    "''",
    "\n",
    "\r",
    "\t",
    "or",
    "if",
    "rec",
    "-",
    ".",
    "a",
    "/*",
    "#",
    "é",
    "\x01",
]
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.lists(st.sampled_from(PIECES)).map(
    "".join
)
NUMBERS = st.integers(-(2**63) + 1, 2**63 - 1) | st.floats(
    allow_nan=False, allow_infinity=False, allow_subnormal=False
)
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=4),
    max_leaves=12,
)


def test_any_value_survives_nix_and_is_already_formatted(tmp_path):
    file = tmp_path / "value.nix"

    @settings(max_examples=60)
    @given(st.lists(VALUES, min_size=10, max_size=20))
    @example([{"$${a}": "$${b}", "": {"or": [-1, -1e-7, 1e22, [[]], [{}]]}, "null": None}])
    def survives(values):
        file.write_text(dumps(values) + "\n")
        assert json.loads(nix.run("eval", "--json", "--file", file).stdout) == values
        (tmp_path / f"{len(list(tmp_path.iterdir()))}.nix").write_bytes(file.read_bytes())

    program("nix")
    survives()
    subprocess.run([program("nixpkgs-fmt"), "--check", tmp_path], check=True)


def test_any_file_name_stays_a_path(tmp_path):
    names = ["plain.nix", "007/a+b", "../up.nix", 'a b/${c} "d".nix', "..", "é"]
    (tmp_path / "paths.nix").write_text(f"map toString {dumps([Path(name) for name in names])}")
    paths = json.loads(nix.run("eval", "--json", "--file", tmp_path / "paths.nix").stdout)
    assert paths == [str((tmp_path / name).resolve()) for name in names]


def test_all_nix_parses_and_is_formatted(site):
    shutil.copy(ROOT / "examples/operator.pub", site.folder)
    for file in (*(ROOT / "examples").glob("*.yaml"), ROOT / "tests/fixtures/as-typed.yaml"):
        site.write(file.read_text()).render("--no-keys", "--out", file.stem)
    own = [ROOT / name for name in ("flake.nix", "package.nix", "hosts", "kubegen", "modules", "tests")]
    generated = [path for path in site.folder.rglob("*.nix") if "modules" not in path.parts]
    files = [
        *generated,
        *(file for path in own for file in ([path] if path.is_file() else path.rglob("*.nix"))),
    ]
    command = [program("nix-instantiate"), "--parse", *files]
    subprocess.run(command, env=nix.environment(), check=True, stdout=subprocess.DEVNULL)
    subprocess.run([program("nixpkgs-fmt"), "--check", *files], check=True)
