"""Makes the pages under docs/reference from the code that they describe."""

import functools
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import get_origin

import click

from kubegen.cli import main
from kubegen.inventory.sections.node import NodeEntry, NodeSettings, Pool
from kubegen.inventory.validation import section_in
from kubegen.loading import SPEC
from kubegen.support import tables
from tests.nix import flakes
from tests.site import ROOT

NOTE = "Generated from the code by `python -m tests.committed`."


def _table(headings: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in (headings, *rows))
    head, *body = (f"| {' | '.join(row)} |" for row in cells)
    return "\n".join([head, "|---" * len(headings) + "|", *body]) + "\n"


def _keys(section: type, prefix: str = "", without: type | None = None) -> Iterator[tuple[str, ...]]:
    for key, name in section.field_names().items():
        if without and key in without.field_names():
            continue
        field = section.model_fields[name]
        default = "required" if field.is_required() else _default(field.default)
        yield f"`{prefix}{key}`", default, field.description
        if (inner := section_in(field.annotation)) and not issubclass(inner, NodeSettings):
            step = {dict: ".<name>.", tuple: "[]."}.get(get_origin(field.annotation), ".")
            yield from _keys(inner, prefix + key + step)


def _default(value: object) -> str:
    match value:
        case bool() | int() | str():
            return f"`{json.dumps(value).strip(chr(34))}`"
        case float():
            return f"`{value:g}s`"
        case (int(first), int(last)):
            return f"`{first}-{last}`"
    return ""


def inventory() -> str:
    headings = ("Key", "Default", "Meaning")
    parts = {
        "The cluster": _keys(SPEC),
        "Node settings: under `defaults`, a pool or a node": _keys(SPEC.model_fields["defaults"].annotation),
        "Only in a pool": _keys(Pool, without=NodeSettings),
        "Only in a node": _keys(NodeEntry, without=NodeSettings),
    }
    sections = (f"## {title}\n\n{_table(headings, list(rows))}" for title, rows in parts.items())
    return "\n".join(
        [f"# Inventory keys\n\n{NOTE} [The inventory](../inventory.md) has the rules.\n", *sections]
    )


_PARTS = {
    "control-plane": "control planes",
    "etcd": "etcd members",
    "kubelet": "nodes with a kubelet",
    "issued-kubelet": "nodes with a kubelet",
    "kube-proxy": "nodes with kube-proxy",
}
_NAMES = {
    "node": "the node's name and addresses",
    "loopback": "`localhost`, `127.0.0.1`, `::1`",
    "api": "`kubernetes.default.svc` and its other forms, the first service address, the VIP, the endpoint",
}


def keys() -> str:
    table = tables.read("keys/catalogue")

    def usual(kind: str) -> list[tuple[dict, str]]:
        entries = (entry for entry in table[kind].values() if entry["for"][0] in _PARTS)
        return [(entry, ", ".join(_PARTS[part] for part in entry["for"])) for entry in entries]

    leaves = [
        (
            f"`{entry['path']}.pem`",
            nodes,
            entry["ca"],
            ", ".join([f"`CN={entry['name']}`", *(f"`O={group}`" for group in entry.get("groups", ()))]),
            ", ".join(entry.get("usages", ["client"])),
            "; ".join(_NAMES[name] for name in entry.get("names", ())),
        )
        for entry, nodes in usual("leaves")
    ]
    copies = [(f"`{entry['path']}`", nodes, entry["of"]) for entry, nodes in usual("copies")]
    return (
        f"# Key files\n\n{NOTE} Paths are under `kubegen.keys.dir`.\n\n"
        "## Certificates\n\nEach has its private key beside it, with `-key.pem` in place of `.pem`.\n\n"
        + _table(("File", "On", "Signed by", "Subject", "Used as", "Other names"), leaves)
        + "\n## The same on every node that has them\n\n"
        "These are the CAs' certificates, the key pair that signs service accounts' tokens, and\n"
        "the API server's EncryptionConfiguration.\n\n"
        + _table(("File", "On", "Name in the key store"), copies)
    )


def _commands(command: click.Command, name: str, parent: click.Context | None) -> Iterator[str]:
    context = click.Context(command, parent, name)
    if isinstance(command, click.Group):
        for inner, subcommand in command.commands.items():
            yield from _commands(subcommand, inner, context)
        return
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    about = "\n".join(line.strip() for line in command.help.strip().splitlines())
    records = (parameter.get_help_record(context) for parameter in command.params if parameter.expose_value)
    rows = [(f"`{flags}`", text) for flags, text in filter(None, records)]
    options = f"\n{_table(('Option', 'Meaning'), rows)}" if rows else ""
    yield f"## {context.command_path}\n\n`{usage}`\n\n{about}\n{options}"


def commands() -> str:
    head = (
        f"# Commands\n\n{NOTE}\n\nEvery command that reads an inventory takes it as `-i`: a file, or its "
        "folder. Without `-i` it is\n`cluster.yaml` in the current folder or, in a flake, in the one "
        "sub-folder that has an inventory.\n"
        "The exit status is 0 when done,\n1 when refused or failed, and 2 for wrong usage. "
        "Every command that does any work takes `--debug`, which shows\ntracebacks, and `--verbose` (`-v`), "
        "which shows each program and each script on a node that it runs.\n"
    )
    return "\n".join([head, *_commands(main, "kubegen", None)])


_FLAKE = """{
  inputs.nixpkgs.url = "github:NixOS/nixpkgs";
  outputs = { nixpkgs, ... }: {
    nixosConfigurations = builtins.mapAttrs
      (_: settings: nixpkgs.lib.nixosSystem {
        system = "x86_64-linux";
        modules = [ ./modules/me.nix ./modules/machine { _module.check = false; } settings ];
      })
      { plain = { }; busy = ./busy.nix; };
  };
}"""
_BUSY = """{
  imports = [ ./hosts/cluster.nix ./hosts/state.nix ./hosts/cp1 ];
  kubegen.machine.platform = "openstack";
  kubegen.persistence.enable = true;
  kubegen.oidc.issuer = "https://login.example.org";
  kubegen.tailscale.authKeyFile = "/key";
}"""
_OPTIONS = """
  with hosts.plain.pkgs.lib;
  mapAttrs
    (_: host: map (option: removeAttrs option [ "declarations" ])
      (optionAttrSetToDocList { inherit (host.options) kubegen me; }))
    hosts
"""


@functools.cache
def declared_options() -> dict[str, list[dict]]:
    """List the options as the NixOS manual would, for a `plain` host that sets nothing and a `busy` one."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("modules", "hosts"):
            shutil.copytree(ROOT / name, Path(folder, name))
        Path(folder, "busy.nix").write_text(_BUSY)
        Path(folder, "flake.nix").write_text(_FLAKE)
        return flakes.evaluate(Path(folder), _OPTIONS)


def options() -> str:
    def format_value(value: dict | None) -> str:
        if value is None:
            return ""
        return value["text"] if value["_type"] == "literalMD" else f"`{value['text']}`"

    def example(option: dict) -> str:
        return "" if option["type"] == "boolean" else format_value(option.get("example"))

    rows = [
        (f"`{option['name']}`", format_value(option.get("default")), option["description"], example(option))
        for option in declared_options()["plain"]
        if option["name"].startswith("kubegen.") and not option["internal"]
    ]
    return f"# NixOS options\n\n{NOTE}\n\n{_table(('Option', 'Default', 'Meaning', 'Example'), rows)}"
