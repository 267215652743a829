"""One evaluation for many hosts, `check`, and the inputs that the key `nixpkgs` brings."""

import json

import pytest

from kubegen.errors import KubegenError
from kubegen.nix import hosts, preview
from kubegen.project import Project
from tests.site import described
from tests.toolbox import nix

from . import flakes

PLACEHOLDER = "imports = [ ../../modules/flake/placeholder.nix ];"
# What each host asks of nixpkgs. The first one's copy is offered to all others.
HOSTS = {
    "a": "nixpkgs.config.allowAliases = true;",
    "same": "nixpkgs.config.allowAliases = true;",
    "overlay": 'nixpkgs.overlays = [ (_: old: { hello = old.hello.overrideAttrs { pname = "other"; }; }) ];'
    " nixpkgs.config.allowAliases = true; environment.systemPackages = [ pkgs.hello ];",
    "unfree": "nixpkgs.config = { allowAliases = true; allowUnfree = true; };"
    " environment.systemPackages = [ pkgs.hello-unfree ];",
    "arm": 'nixpkgs.config.allowAliases = true; nixpkgs.hostPlatform = "aarch64-linux";',
}


def with_hosts(site, texts, top=""):
    nodes = [f"{name}: {{address: 192.0.2.{number}}}" for number, name in enumerate(texts, 11)]
    site.write(described(top, "cp: {role: control-plane, address: 192.0.2.10}", *nodes)).render("--no-keys")
    for name, text in texts.items():
        (site / f"hosts/{name}/configuration.nix").write_text(f"{{ pkgs, ... }}: {{ {PLACEHOLDER} {text} }}")
    site.environment |= {name: nix.environment()[name] for name in ("PATH", "NIX_CONFIG")}
    return site


@pytest.mark.long
def test_hosts_that_share_nixpkgs_are_what_they_are_by_themselves(site, monkeypatch):
    with_hosts(site, HOSTS)
    for name, value in nix.environment().items():
        monkeypatch.setenv(name, value)
    cluster = Project.open(site.folder).cluster()
    monkeypatch.setattr(hosts, "capacity", lambda _: (1, 4000))
    begun = []
    found = hosts.evaluate(
        site.folder, list(map(cluster.node, HOSTS)), nix.overrides("nixpkgs"), begun.append
    )
    assert sorted(begun) == sorted(HOSTS), "each once"
    alone = flakes.evaluate(site.folder, f"map system (with hosts; [ {' '.join(HOSTS)} ])")
    assert [each.system.derivation for each in found.values()] == [each["derivation"] for each in alone]
    assert (found["arm"].system.runs_on, found["a"].system.release) == ("aarch64-linux", "26.11")


@pytest.mark.long
def test_check_takes_each_host_whose_own_files_differ_and_names_placeholders(site):
    failing = 'assertions = [{ assertion = false; message = "only here"; }];'
    with_hosts(site, {"a": "", "b": failing, "c": ""})
    output = site.run("check", "--", *nix.overrides("nixpkgs"), status=1).stdout
    assert "a: evaluates, but is a placeholder" in output
    assert "b: error:" in output and "only here" in output
    assert "\nc:" not in output


def test_another_kubernetes_is_built_from_the_input_with_its_own_kubectl(site):
    with_hosts(site, {}, "nixpkgs: nixos-unstable\nkubernetesVersion: '1.35.4'")
    (site.home / "source/cmd/kubelet").mkdir(parents=True)
    (site.home / "source/cmd/kubelet/kubelet.go").touch()
    function = """hosts: let inherit (hosts.cp.config) kubegen system; in {
      inherit (kubegen.packages.kubernetes) version drvPath; system = system.build.toplevel.drvPath; }"""
    inputs = (*nix.overrides("nixpkgs"), "--override-input", "kubernetes", f"path:{site.home}/source")
    result = nix.run(
        "eval", "--json", *inputs, f"path:{site.folder}#nixosConfigurations", "--apply", function
    )
    assert "evaluation warning" not in result.stderr
    found = json.loads(result.stdout)
    assert found["version"] == "1.35.4"
    needed = nix.run("path-info", "--recursive", found["system"]).stdout
    assert found["drvPath"] in needed and "-kubectl-1.35.4.drv" in needed
    assert "-kubectl-1.36" not in needed and "-kubernetes-1.36" not in needed

    asking = preview.function(Project.open(site.folder).cluster().nodes, ["cp"], 1000)
    words = ("eval", "--json", *inputs, f"path:{site.folder}#nixosConfigurations", "--apply", asking)
    assert json.loads(nix.run(*words).stdout)[0]["system"]["compiles"]["derivation"] == found["drvPath"]
    (site.home / "source/go.mod").write_text("module k8s.io/kubernetes\n\ngo 1.99.0\n")
    assert "needs Go 1.99.0" in nix.run(*words, "--no-write-lock-file", check=False).stderr


@pytest.mark.long
def test_nix_locks_the_nixpkgs_that_the_inventory_names_and_a_render_keeps_that_lock(site):
    with_hosts(site, {}, f"nixpkgs: 'path:{nix.tree('nixpkgs')}'\nkubernetesVersion: '1.36'")
    (site.home / "source").mkdir()
    flake = (site / "flake.nix").read_text()
    (site / "flake.nix").write_text(
        flake.replace("github:kubernetes/kubernetes/v1.36.8", f"path:{site.home}/source")
    )
    site.environment["KUBEGEN_INPUTS"] = str(site.home / "none")
    assert "Nix has changed flake.lock" in site.run("check", "--", "--offline").stderr
    lock = (site / "flake.lock").read_text()
    assert json.loads(lock)["nodes"]["nixpkgs"]["locked"]["path"] == nix.tree("nixpkgs")
    site.render("--no-keys")
    assert (site / "flake.lock").read_text() == lock


def test_hosts_of_several_evaluations_all_come_from_one_state_of_the_flake(site, monkeypatch):
    """Each evaluation here takes one host, and answers with what a file of the flake holds."""
    with_hosts(site, dict.fromkeys("abcdefg", ""))
    for name, value in nix.environment().items():
        monkeypatch.setenv(name, value)
    nodes, file, edits = Project.open(site.folder).cluster().nodes, site / "note", ["second"]
    file.write_text("first")

    def one(_run, left, _megabytes):
        if left[0].name == "c" and edits:
            file.write_text(edits.pop())
        return {left[0].name: file.read_text()}, {}

    monkeypatch.setattr(hosts._Run, "_batch", one)
    monkeypatch.setattr(preview.Preview, "parse", str)
    assert set(hosts.evaluate(site.folder, nodes, nix.overrides("nixpkgs")).values()) == {"second"}
    edits += ["third", "fourth"]
    with pytest.raises(KubegenError, match="keeps changing"):
        hosts.evaluate(site.folder, nodes, nix.overrides("nixpkgs"))


def test_a_version_in_full_is_the_one_that_runs_or_the_host_says_why_not(site):
    asked = "{ inherit (hosts.cp.config.kubegen.packages.kubernetes) version; failures = failures hosts.cp; }"
    with_hosts(site, {}, "nixpkgs: nixos-unstable\nkubernetesVersion: 1.36.99")
    (site.home / "no-source/cmd/kubelet").mkdir(parents=True)
    (site.home / "no-source/cmd/kubelet/kubelet.go").touch()
    assert flakes.evaluate(site.folder, asked) == {"version": "1.36.99", "failures": []}
    with_hosts(site, {}, "kubernetesVersion: 1.36.99")
    [failure] = flakes.evaluate(site.folder, asked)["failures"]
    assert "`kubernetesVersion` is 1.36.99, but this host would run 1.36." in failure
