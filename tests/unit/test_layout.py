"""The layout that docs/architecture.md describes, and the examples in docs/extending.md."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib import import_module
from importlib.machinery import PathFinder

import kubegen
from kubegen.deploy import DeployOptions
from kubegen.deploy.ordering import Stage, Step
from kubegen.deploy.rollout import Rollout
from kubegen.operation.context import begin
from kubegen.project import Project
from kubegen.support.tables import CONSTANTS
from kubegen_node.trial import state
from tests import committed
from tests.site import ROOT, described
from tests.unit.machines.inventories import KEY
from tests.unit.operate.fleet import Fleet, inventory
from tests.unit.test_docs import blocks

EXAMPLES = {
    text.partition("\n")[0].removeprefix("# "): text for text in blocks(ROOT / "docs/extending.md", "python")
}


def exists(module):
    above, _, name = module.rpartition(".")
    found = PathFinder.find_spec(name, [str(top / above.replace(".", "/")) for top in (ROOT, ROOT / "node")])
    return bool(found and found.loader)


def imported(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            inner = (f"{node.module}.{each.name}" for each in node.names)
            yield from (name if exists(name) else node.module for name in inner)


def package_of(module):
    """The operator's program has a package for each subject, and so has the node's."""
    return ".".join(module.split(".")[:2])


def imports_between_packages():
    """Imports inside functions, and those for the type checker, count too."""
    found = defaultdict(set)
    for top in (ROOT / "kubegen", ROOT / "node/kubegen_node"):
        for file in top.rglob("*.py"):
            own = package_of(".".join(file.relative_to(top.parent).with_suffix("").parts))
            found[own] |= {package_of(name) for name in imported(file) if name.startswith("kubegen")} - {own}
    return found


def test_no_two_packages_import_each_other():
    imports = imports_between_packages()
    assert "kubegen.cluster" in imports["kubegen.render"]
    assert "kubegen_node.health" in imports["kubegen_node.trial"]
    TopologicalSorter(imports).prepare()


def test_the_nodes_program_needs_only_the_standard_library_outside_the_agent():
    for file in set(ROOT.glob("node/**/*.py")) - set(ROOT.glob("node/*/agent/*.py")):
        tops = {name.partition(".")[0] for name in imported(file)}
        assert tops <= {"kubegen_node", *sys.stdlib_module_names}, file


def test_the_nodes_program_and_the_modules_mean_one_folder_for_trials():
    assert str(state.FOLDER) == CONSTANTS["trialDir"]


def test_only_a_plug_in_knows_its_own_name():
    names = re.compile(r"(is_)?k3s|openstack|proxmox|digitalocean|traefik|headlamp|metrics.server")
    for file in ROOT.glob("kubegen/*/**/*.py"):
        if file.relative_to(ROOT).parts[1] not in (
            "addons",
            "distributions",
            "inventory",
            "migrate",
            "providers",
        ):
            for node in ast.walk(ast.parse(file.read_text())):
                word = getattr(node, "attr", None) or getattr(node, "value", None)
                assert not (isinstance(word, str) and names.fullmatch(word)), f"{file}:{node.lineno}"


def test_generated_files_are_marked(tmp_path):
    shutil.copy(ROOT / ".gitattributes", tmp_path)
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    generated = {*committed.wanted(), "docs/reference/options.md"}
    asked = ["git", "check-attr", "linguist-generated", *generated, "flake.nix", "tests/fixtures/README.md"]
    lines = subprocess.check_output(asked, cwd=tmp_path, text=True).splitlines()
    assert {line.partition(":")[0] for line in lines if line.endswith(": set")} == generated


def python(site, tree, *words):
    environment = os.environ | site.environment | {"PYTHONPATH": f"{tree}:{tree}/node"}
    done = subprocess.run(
        [sys.executable, *words], cwd=site.folder, env=environment, capture_output=True, text=True
    )
    assert not done.returncode, done.stderr
    return done.stdout


def render_with(site, prefix):
    """With a copy of kubegen that has the page's files under `prefix`, and no other change."""
    tree = site.home / "tree"
    for top in ("kubegen", "modules", "node", "templates"):
        shutil.copytree(ROOT / top, tree / top)
    for path in (path for path in EXAMPLES if path.startswith(prefix)):
        (tree / path).parent.mkdir(exist_ok=True)
        (tree / path).with_name("__init__.py").touch()
        (tree / path).write_text(EXAMPLES[path])
    python(site, tree, "-m", "kubegen", "render", "--no-keys")


def test_a_new_preset_is_one_file(site):
    render_with(site.write(described("addons: { nodeExporter: true }")), "kubegen/addons/")
    assert 'chart = "prometheus-node-exporter";' in (site / "hosts/state.nix").read_text()
    assert "ports = [ 9100 9100 ];" in (site / "hosts/cp1/default.nix").read_text()


def test_a_new_provider_is_one_folder(site):
    machine = f"machine: {{ plan: small }}, gateway: 192.0.2.1, ssh: {{ authorizedKeys: {KEY} }}"
    node = "cp1: { role: control-plane, address: 192.0.2.11/24 }"
    site.write(described(f"provider: {{ acme: {{ region: north }} }}\ndefaults: {{ {machine} }}", node))
    render_with(site, "kubegen/providers/")
    made = json.loads((site / "tofu/acme.tf.json").read_text())["resource"]["acme_server"]
    assert made == {"node_cp1": {"plan": "small", "address": "192.0.2.11"}}
    assert 'disk = "/dev/vda";' in (site / "hosts/cp1/machine.nix").read_text()


def test_a_new_action_is_one_class(site, monkeypatch):
    site.write(inventory(planes=1)).render()
    fleet, actions = Fleet(site, monkeypatch), "kubegen/deploy/actions.py"
    exec((ROOT / actions).read_text() + EXAMPLES[actions], names := {"__name__": "builtins"})
    keyring = Project.open(site.folder).keys()
    worker = keyring.cluster.node("w1")
    with begin(keyring, [worker], print) as operation:
        stage = Stage((Step(worker, (names["Drain"](), names["RestartKubelet"]())),), gate=(worker,))
        rollout = Rollout(operation, [stage], DeployOptions(), operation.node_objects())
        assert "w1: drain, restart the kubelet" in str(rollout.plan())
        rollout.run()
    assert fleet.events == ["cordon w1", "drain w1", "restart kubelet w1", "uncordon w1"]


def test_the_manuals_program_renders_a_cluster(site):
    program, _ = blocks(ROOT / "docs/python.md", "python")
    output = python(site.write(described()), ROOT, "-c", program)
    assert output.splitlines()[0] == "cp1 192.0.2.11 10.244.0.0/24"
    site.render("--check")


def test_the_manuals_program_deploys_a_cluster(site, monkeypatch, capsys):
    site.write(inventory(planes=1)).render()
    fleet = Fleet(site, monkeypatch)
    monkeypatch.chdir(site.folder)
    exec(blocks(ROOT / "docs/python.md", "python")[1], {})
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == ["Plan:", " 1. cp1: keep keys, switch"]
    assert lines[-3:] == ["cp1 switched, healthy", "w1 switched, healthy", "Nothing needs attention."]
    assert [event for event in fleet.events if event.startswith("switch")] == ["switch cp1", "switch w1"]


def test_the_manual_lists_the_whole_api_and_nothing_else():
    listed = re.findall(r"^\| `([\w.]+)", (ROOT / "docs/python.md").read_text(), re.MULTILINE)
    modules = {
        "": kubegen,
        "deploy.": import_module("kubegen.deploy"),
        "status.": import_module("kubegen.status"),
    }
    public = {
        prefix + name: getattr(module, name) for prefix, module in modules.items() for name in module.__all__
    }
    assert sorted(listed) == sorted(public)
    assert all(name.endswith(value.__name__) for name, value in public.items())


def test_the_page_on_a_deployment_names_the_files_that_run(site, monkeypatch):
    """The node's files are named too. The stand-in machines do not run those, and the lab does."""
    page = (ROOT / "docs/architecture.md").read_text().partition("## One deployment")[2].partition("\n## ")[0]
    named = set(re.findall(r"`((?:kubegen|node|modules)/[\w/.]+)`", page))
    assert all((ROOT / path).is_file() for path in named)
    site.write(inventory(planes=1)).render()
    Fleet(site, monkeypatch)
    ran = set()
    threading.setprofile(
        note := lambda frame, *_: frame.f_code.co_name != "<module>" and ran.add(frame.f_code.co_filename)
    )
    sys.setprofile(note)
    try:
        site.run("deploy")
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    stand_ins = {path for path in named if path.startswith("kubegen/nix/")}
    ours = {path for path in named - stand_ins if re.fullmatch(r"kubegen/.*\.py", path)}
    assert len(ours) > 10 and {path for path in ours if str(ROOT / path) not in ran} == set()


def test_one_module_on_each_side_starts_programs():
    files = (file for top in ("kubegen", "node") for file in (ROOT / top).rglob("*.py"))
    starting = re.compile(r"subprocess\.(Popen|run|call|check_\w+)\(|os\.(system|exec\w+|spawn\w+)\(")
    assert [file.name for file in files if starting.search(file.read_text())] == ["process.py"] * 2
