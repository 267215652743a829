"""Real `nix build` of every derivation that the modules define, with the lab's stand-ins for the packages."""

import json
import re
import tarfile

import pytest

from tests.lab import evaluate, lab
from tests.lab.addons.servers import CA
from tests.lab.derivation import read
from tests.lab.store import store
from tests.site import ROOT, described, example

from . import flakes
from .test_presets import EVERYTHING

# Its first node has the name of a command, which ShellCheck would take for a mistake.
ROUTED = """
name: routed
network: { upstreamDNS: [192.0.2.53], policy: true, tunnel: vxlan }
addons: { loadBalancer: true, localStorage: { path: '/srv/$a-b' } }
keys: { kubelets: bootstrap }
hardening: cis
metrics: true
etcd:
  defragment: weekly
  snapshots:
    upload: { to: "a b:it's $HOME/%n\u2019", configFile: /run/$a b, recipients: operator.pub, keep: all }
apiServer:
  vip: [192.0.2.10, "2001:db8::10"]
  oidc: { issuer: "https://id.example.org", clientID: k, ca: ca.pem }
registries:
  docker.io: { mirrors: "https://mirror.example.org", ca: ca.pem, credentialsFile: /run/pull }
defaults: { modules: [archive.nix] }
nodes:
  cp: { role: control-plane, address: [192.0.2.11, "2001:db8::11"] }
  cp2: { role: control-plane, address: [192.0.2.12, "2001:db8::12"], etcd: false }
"""
FILES = {
    "ca.pem": CA.pem.decode(),
    "operator.pub": (ROOT / "examples/operator.pub").read_text(),
    "archive.nix": '{ kubegen.keys.archive = "/run/keys.tar"; }',
    # nixpkgs puts glibc's getent there, for which the lab has no stand-in.
    "tailscaled.nix": "{ lib, ... }: { systemd.services.tailscaled.path = lib.mkForce [ ]; }",
}
PRESETS = EVERYTHING.replace("defaults: {", "defaults: { modules: [tailscaled.nix],")
HOSTS = {
    "routed": (ROUTED, ["cp"]),
    "presets": (PRESETS.replace("clientID: k", "clientID: k, ca: ca.pem"), ["cp1"]),
    "wireguard": (described("network: { tunnel: wireguard, mtu: 1400 }"), ["cp1"]),
    "k3s": (example("k3s"), ["server-0", "agent"]),
    "machines": (example("proxmox-cilium-oidc"), ["back"]),
}
# How a module gives a derivation a fixed name.
NAMED = re.compile(r'(?:\b(?:\w*[sS]cript|nodeCommand|json|writeText\w*|runCommand\w*)) "([\w.-]+)"(?!\n)')


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    lab.require()
    return {name: flakes.rendered(tmp_path_factory, text, FILES) for name, (text, _) in HOSTS.items()}


@pytest.fixture(scope="module")
def built(sites):
    """Each derivation that was built, for the hosts and for one cluster's VM test."""
    machines, _ = evaluate.vm_test(sites["routed"].folder, "cluster")
    roots = [machines["node-cp"]]
    for name, (_, hosts) in HOSTS.items():
        roots += evaluate.derivations(sites[name].folder, hosts).values()
    store.build(*roots)
    return [drv for drv in store.needed(*map(read, roots)) if store.is_built(drv)]


def test_no_derivation_or_script_of_the_modules_is_left_out(built):
    files = [path for path in (ROOT / "modules").rglob("*") if path.suffix in (".nix", ".sh")]
    named = {name for path in files if path.suffix == ".nix" for name in NAMED.findall(path.read_text())}
    assert {"kubelet", "etcd-start", "vip.conf", "kubegen-test-keys"} <= named
    assert named - {drv.attrs["name"].removesuffix(".json") for drv in built} == set()
    texts = [
        drv.attrs.get("text") or drv.attrs["buildCommand"] for drv in built if "buildCommand" in drv.attrs
    ]
    for path in (path for path in files if path.suffix == ".sh"):
        assert any(path.read_text() in text for text in texts), path


@pytest.mark.parametrize("name", ["pause", "coredns"])
def test_an_image_holds_the_program_that_it_starts(built, name):
    drv = next(drv for drv in built if drv.attrs["name"] == f"docker-image-{name}.tar")
    with tarfile.open(store.locate(drv.outputs["out"])) as image:
        [manifest] = json.load(image.extractfile("manifest.json"))
        [program] = json.load(image.extractfile(manifest["Config"]))["config"]["Entrypoint"]
        with tarfile.open(fileobj=image.extractfile(manifest["Layers"][0])) as layer:
            assert layer.extractfile(program[1:]).read(4) == b"\x7fELF"
    assert manifest["RepoTags"] == [f"kubegen.invalid/{name}:nix"]


@pytest.mark.parametrize(
    ("module", "complaint"),
    [
        ("{ kubegen.containerd.settings.debug.level = 7; }", "failed to unmarshal TOML"),
        ('{ system.preSwitchChecks.mine = "rm $1"; }', "SC2086"),
        (f'{{ kubegen.etcd.snapshots.upload.recipients = [ "age1{"q" * 58}" ]; }}', "age: error"),
    ],
    ids=["containerd", "ShellCheck", "age"],
)
def test_a_check_at_build_time_can_fail(sites, tmp_path, module, complaint):
    (tmp_path / "wrong.nix").write_text(module)
    with pytest.raises(AssertionError, match=complaint):
        evaluate.hosts(sites["routed"].folder, ["cp"], tmp_path / "wrong.nix")


def program_checks(site, modules):
    """For each module and program, the derivation in which that program reads its settings."""
    each = " ".join(
        f"""(builtins.head (builtins.filter (check: check.name == "{name}-reads-its-settings")
          (extended hosts.cp {{ kubegen = {{ {module} }}; }}).config.system.checks)).drvPath"""
        for name, module in modules
    )
    return dict(zip(modules, flakes.evaluate(site.folder, f"[ {each} ]"), strict=True))


STOPS = {
    ("etcd", 'etcd.extraArgs.quota-backend-bytes = "8Gi";'): "ETCD_QUOTA_BACKEND_BYTES",
    ("kube-apiserver", 'kube-apiserver.auditPolicy.rules = [{ level = "metadata"; }];'): "Unsupported value",
    ("kube-apiserver", "kube-apiserver.admission.settings.PodSecurity.a = 1;"): "PodSecurity",
    (
        "kube-controller-manager",
        'kube-controller-manager.extraArgs.controllers = "nope";',
    ): "known controllers",
    ("kube-scheduler", "kube-scheduler.extraArgs.nope = 1;"): "unknown flag: --nope",
    ("kubelet", 'kubelet.settings.failSwapOn = "no";'): "failSwapOn of type bool",
    ("kube-proxy", "featureGates.Nope = true;"): "unrecognized feature gate: Nope",
}
# Each excludes one of kubegen's defaults, those of the hardened profile among them; or is not for all.
GIVE_WAY = [
    ("kube-scheduler", "featureGates.ControllerManagerReleaseLeaderElectionLockOnExit = true;"),
    ("kube-apiserver", 'kube-apiserver.extraArgs.authorization-config = "/etc/authorization.yaml";'),
    ("kube-apiserver", "kube-apiserver.extraArgs.anonymous-auth = false;"),
    ("kube-apiserver", 'kube-apiserver.extraArgs.oidc-required-claim = "a=b";'),
    (
        "kube-apiserver",
        'kube-apiserver.extraArgs.disable-admission-plugins = "NodeRestriction,EventRateLimit";',
    ),
    ("kube-apiserver", 'kube-apiserver.extraArgs.admission-control = "NodeRestriction";'),
    ("kube-apiserver", "kube-apiserver.extraArgs.admission-control-config-file = null;"),
    ("kubelet", 'kubelet.settings.shutdownGracePeriod = "5s";'),
    ("kubelet", "kubelet.settings.shutdownGracePeriod = null;"),
    ("kubelet", 'kubelet.settings.shutdownGracePeriodCriticalPods = "1m";'),
    ("kubelet", "kubelet.settings.shutdownGracePeriodByPodPriority = [{ shutdownGracePeriodSeconds = 9; }];"),
    (
        "kubelet",
        """featureGates = { GracefulNodeShutdown = false; GracefulNodeShutdownBasedOnPodPriority = false;
          WindowsGracefulNodeShutdown = false; };""",
    ),
]


def test_each_program_reads_what_is_set_in_nix(sites):
    for case, derivation in program_checks(sites["routed"], list(STOPS)).items():
        with pytest.raises(AssertionError, match=rf"(?s){STOPS[case]}.*{case[0]} would not start"):
            store.build(derivation)


@pytest.mark.long
def test_a_default_gives_way_to_a_setting_that_excludes_it(sites):
    outputs = store.build(*program_checks(sites["routed"], GIVE_WAY).values())
    assert all(store.locate(each).exists() for each in outputs)


def test_a_placeholder_does_not_build(sites):
    checks = flakes.evaluate(
        sites["routed"].folder, "map (check: check.drvPath) hosts.cp.config.system.checks"
    )
    [placeholder] = [path for path in checks if path.endswith("-is-a-placeholder.drv")]
    with pytest.raises(AssertionError, match=r"hosts/cp/configuration\.nix is still the placeholder"):
        store.build(placeholder)
