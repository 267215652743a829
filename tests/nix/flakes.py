"""Evaluates flakes with real Nix and real nixpkgs."""

import json
import re
from pathlib import Path

from tests.site import Site
from tests.toolbox import nix

# Prefixed to each expression. A generated file's text is in its derivation, so nothing has to be built.
PRELUDE = """
  system = host: { inherit (host.config) warnings; derivation = host.config.system.build.toplevel.drvPath; };
  failures = host: map (each: each.message) (builtins.filter (each: !each.assertion) host.config.assertions);
  unit = host: name: host.config.systemd.units.${name}.text;
  extended = host: module: host.extendModules { modules = [ module ]; };
"""


def overrides(folder: Path) -> list[str]:
    flake = (folder / "flake.nix").read_text()
    words = nix.overrides(
        *(name for name in ("nixpkgs", "impermanence", "disko") if re.search(rf"/{name}\b", flake))
    )
    if "github:kubernetes/" in flake:  # read only where nixpkgs has another minor version
        (empty := folder.with_name("no-source")).mkdir(exist_ok=True)
        words += ["--override-input", "kubernetes", f"path:{empty}"]
    return words


def rendered(factory, inventory: str, files: dict[str, str] | None = None) -> Site:
    site = Site(factory.mktemp("site")).write(inventory)
    for name, text in (files or {}).items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    site.render()
    return site


def evaluate(folder: Path, expression: str, output: str = "nixosConfigurations"):
    """`expression` sees the flake's hosts as `hosts`. Any warning fails the test."""
    function = f"hosts: let {PRELUDE} in {expression}"
    result = nix.run("eval", "--json", *overrides(folder), f"path:{folder}#{output}", "--apply", function)
    assert "evaluation warning" not in result.stderr, result.stderr
    return json.loads(result.stdout)


def texts(derivation: str, *names: str) -> dict[str, str]:
    """The text of each file that the derivation needs and whose name matches one of these patterns."""
    return {each["name"]: each["text"] for each in _needed(derivation, names) if "text" in each}


def settings(derivation: str, command: str) -> dict:
    """What one of kubegen-node's commands is told."""
    (text,) = texts(derivation, f"{command}-settings.json").values()
    return json.loads(text)


def _needed(derivation: str, names) -> list[dict]:
    closure = nix.run("path-info", "--recursive", derivation).stdout.split()
    named = {path: path.split("-", 1)[1].removesuffix(".drv") for path in closure if path.endswith(".drv")}
    wanted = [f"{path}^*" for path, name in named.items() if re.fullmatch("|".join(names), name)]
    found = json.loads(nix.run("derivation", "show", *wanted).stdout)
    return [
        json.loads(each["env"]["__json"]) if "__json" in each["env"] else each["env"]
        for each in found.values()
    ]
