"""Python and the NixOS modules each apply the rule in ports.toml, and must come to the same sockets."""

import json
from pathlib import Path

import pytest

from kubegen import loading
from kubegen.cluster import ports, program_settings
from kubegen.inventory.types.section import merge
from kubegen.support import tables
from tests.site import described

from . import flakes
from .test_settings import openings

ROWS = {name: entry for name, entry in tables.PORTS.items() if "program" in entry}
# Each row gets a port of its own in place of {port}.
FORMS = {
    "address": ["0.0.0.0", "::", "127.0.0.2", "::1", "localhost", "192.0.2.11", ""],
    "port": ["{port}", "0", "00", "0{port}", ""],
    "endpoints": [
        *(
            "0.0.0.0:{port}",
            "[::]:{port}",
            ":{port}",
            "localhost:{port}",
            "192.0.2.11",
            "2001:db8::11",
            "[::1]",
        ),
        *("http://0.0.0.0:{port}", "http://127.0.0.1:1{port},https://[2001:db8::11]:{port}", "0.0.0.0:0"),
        *("unix:///run/metrics", ""),
    ],
}
ROUNDS = max(map(len, FORMS.values()))
SECTIONS = {
    "etcd": "etcd",
    "kube-controller-manager": "controllerManager",
    "kube-scheduler": "scheduler",
    "kube-proxy": "kubeProxy",
}


def given(turn):
    """Yield a value for every flag and field that moves a port. The rounds go through all forms."""
    for number, entry in enumerate(ROWS.values(), 2001):
        for part, names in entry["movedBy"].items():
            form = FORMS[part][turn % len(FORMS[part])]
            yield from ((entry["program"], name, form.format(port=number)) for name in names)


def as_flags(turn, write=lambda flag, text: {flag: text}):
    options = {}
    for program, name, text in given(turn):
        if name.startswith("--") and program != "kube-proxy":  # On its own, kube-proxy takes no flags.
            options = merge(options, {program: {"extraArgs": write(name[2:], text)}})
    return options


def as_fields(turn):
    options = {}
    for program, name, text in given(turn):
        if not name.startswith("--"):
            options = merge(options, {program: {"settings": {name: int(text) if text.isdecimal() else text}}})
    return options


def as_k3s_arguments(turn):
    settings = {}
    for program, name, text in given(turn):
        if name.startswith("--"):
            settings.setdefault(f"{program}-arg", []).append(f"{name[2:]}={text}")
    return {"k3s": {"settings": settings}}


# Each case is a distribution, and the NixOS options under `kubegen` that a user sets by hand.
CASES = {
    "nothing": ("kubernetes", {}),
    "nothing with k3s": ("k3s", {}),
    **{f"flags {turn}": ("kubernetes", as_flags(turn)) for turn in range(ROUNDS)},
    **{f"fields {turn}": ("kubernetes", as_fields(turn)) for turn in range(ROUNDS)},
    **{f"k3s {turn}": ("k3s", as_k3s_arguments(turn)) for turn in range(ROUNDS)},
    "flags over fields": ("kubernetes", merge(as_flags(0), as_fields(1))),
    "repeated flags": ("kubernetes", as_flags(0, lambda flag, text: {flag: ["0", text]})),
    "underscores": ("kubernetes", as_flags(0, lambda flag, text: {flag.replace("-", "_"): text})),
    "removed flags": ("kubernetes", as_flags(0, lambda flag, text: {flag: None})),
    "metrics": ("kubernetes", {"metrics": {"enable": True}}),
}


def by_python(distribution, options):
    """Say the same in an inventory. It is not derived, so forms that a program would refuse count too."""
    keys = {SECTIONS.get(name, name): value for name, value in options.items()}
    node = {"role": "control-plane", "address": "192.0.2.11", "kubelet": keys.pop("kubelet", {})}
    keys |= {
        "name": "demo",
        "distribution": distribution,
        "metrics": "metrics" in keys,
        "nodes": {"cp1": node},
    }
    inventory = loading.parse(json.dumps(keys).encode(), Path("cluster.yaml"))
    assert not inventory.source.problems
    return ports.sockets(inventory, program_settings.of_cluster(inventory), inventory.nodes[0])


@pytest.fixture(scope="module")
def by_nix(tmp_path_factory):
    results = {}
    for distribution in ("kubernetes", "k3s"):
        cases = {name: options for name, (wanted, options) in CASES.items() if wanted == distribution}
        results |= flakes.evaluate(
            flakes.rendered(tmp_path_factory, described(f"distribution: {distribution}")).folder,
            f"""builtins.mapAttrs
              (_: options: with (extended hosts.cp1 {{ kubegen = options; }}).config; {{
                inherit (kubegen) sockets;
                inherit (networking.firewall) extraCommands;
              }})
              (builtins.fromJSON {json.dumps(json.dumps(cases))})""",
        )
    return results


@pytest.mark.parametrize("case", [case for case in CASES if case != "metrics"])
def test_both_find_the_same_sockets(by_nix, case):
    wanted = {name: [] for name in ROWS}
    for socket in by_python(*CASES[case]):
        wanted[socket.name].append({"address": socket.address, "port": socket.port})
    assert by_nix[case]["sockets"] == wanted


@pytest.mark.parametrize("case", CASES)
def test_both_open_the_same_ports(by_nix, case):
    fixed = {tables.port(name) for name in ("api", "etcd-client", "etcd-peer", "vxlan")}
    opened = {port for _, port in openings(by_nix[case]["extraCommands"])}
    assert opened - fixed == {socket.port for socket in by_python(*CASES[case]) if socket.is_exposed}


def test_the_cases_move_every_row():
    sockets = (socket for case in CASES.values() for socket in by_python(*case))
    assert {socket.name for socket in sockets if socket.port != ROWS[socket.name]["port"]} == ROWS.keys()
