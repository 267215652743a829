"""Two operators share a repository, with secrets in it, and one of them leaves."""

import base64
import secrets
import subprocess
import tarfile

import pytest

from tests.lab import workloads
from tests.lab.store import store
from tests.lab.team.team import Team
from tests.lab.waiting import eventually
from tests.toolbox import nix, program

pytestmark = pytest.mark.long

NODES = """
nodes:
  cp1: { address: 10.0.0.11, role: control-plane }
  w1: { address: 10.0.0.21 }
  w2: { address: 10.0.0.22 }
"""
CHART = {
    "Chart.yaml": "{ apiVersion: v2, name: app, version: 1.0.0 }",
    "templates/secret.yaml": "apiVersion: v1\nkind: Secret\nmetadata: { name: of-chart }\n"
    "stringData:\n  word: {{ .Values.password }}\n",
}
SECRET = "apiVersion: v1\nkind: Secret\nmetadata: { name: of-manifest }\nstringData: { word: %s }\n"
NAMES = ("of-chart", "of-manifest")


class Operators(Team):
    """It keeps all that the commands say."""

    said = ""

    def run(self, *command, **options):
        result = super().run(*command, **options)
        if "kubectl" not in str(command[0]):
            self.said += result.stdout + result.stderr
        return result

    def git(self, *words):
        return self.run("git", "-c", "user.name=lab", "-c", "user.email=", *words, cwd=self.flake).stdout

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=change")

    def new_secrets(self):
        """Random, so that no cache holds them from an earlier run."""
        words, keys = [secrets.token_hex(12) for _ in NAMES], self.inventory["keys"]["recipients"]
        sops = (program("sops"), "-e", f"--age={','.join(keys)}", "--filename-override=a.yaml", "/dev/stdin")
        (self.flake / "values.sops.yaml").write_text(self.run(*sops, input=f"password: {words[0]}").stdout)
        age = (program("age"), *(f"--recipient={key}" for key in keys), "-o", self.flake / "login.yaml.age")
        self.run(*age, input=SECRET % words[1])
        return words

    def hand_over(self, operator):
        """From here on, the commands run in a new clone, with nothing but this operator's identity."""
        self.commit()
        self.git("clone", ".", clone := self.folder / f"clone-of-{operator}")
        self.flake, self.environment = clone, self.as_operator(operator) | {"KUBEGEN_OPERATOR": operator}
        self.kubegen("kubeconfig", "--output", self.kubeconfig)


@pytest.fixture(scope="module")
def team():
    with Operators(NODES) as team:
        team.inventory["keys"] = {"recipients": [team.identity_of(name) for name in ("first", "second")]}
        team.inventory["operators"] = ["first", "second"]
        team.inventory["charts"] = {"app": {"path": "app", "valuesFile": "values.sops.yaml"}}
        team.inventory["manifests"] = {"login": "login.yaml.age"}
        (team.flake / "app/templates").mkdir(parents=True)
        for name, text in CHART.items():
            (team.flake / "app" / name).write_text(text)
        team.environment["KUBEGEN_IDENTITY"] = team.as_operator("first")["KUBEGEN_IDENTITY"]
        team.words = team.new_secrets()
        team.render()
        team.git("init")
        team.hand_over("second")
        team.deploy()
        team.wait_until_ready()
        yield team


def in_a_new_pod(team):
    """The two words, as a pod on w1 finds them in its files."""
    team.kubectl("delete", "--ignore-not-found", "pod/reader")
    spec = workloads.pod_spec("exec sleep 9999") | {"nodeName": "w1"}
    spec["volumes"] += [{"name": name, "secret": {"secretName": name}} for name in NAMES]
    spec["containers"][0]["volumeMounts"] += [{"name": name, "mountPath": f"/{name}"} for name in NAMES]
    team.apply(workloads.manifest("v1", "Pod", "reader", spec=spec))
    [pod] = workloads.ready_pods(team, "reader", 1)
    return [pod.run(f"cat /{name}/word") for name in NAMES]


def rebuild_all(team):
    team.render()
    team.commit()
    for node in team.nodes.values():
        target = ("--flake", f".#{node.name}", "--target-host", f"root@{node.addresses[0]}", "--no-reexec")
        command = ("nixos-rebuild", "switch", *target, *nix.overrides("nixpkgs"))
        team.run(*command, cwd=team.flake, env=team.environment)


def holders(spellings, *places):
    command = ["grep", "--recursive", "--devices=skip", "--files-with-matches", "--fixed-strings", "--file=-"]
    found = subprocess.run([*command, *places], input="\n".join(spellings), capture_output=True, text=True)
    return found.stdout.splitlines()


@pytest.mark.threat("the repository or a Nix store")
def test_they_travel_from_git_into_a_pod_and_are_nowhere_else(team):
    assert in_a_new_pod(team) == team.words

    by_deploy = team.new_secrets()
    team.render()
    plan = team.kubegen(*team.deploy_words("--dry-run")).stdout
    assert "of-manifest" in plan and "app" in plan
    team.deploy()
    assert in_a_new_pod(team) == by_deploy

    by_rebuild = team.new_secrets()
    rebuild_all(team)
    eventually(lambda: in_a_new_pod(team) == by_rebuild, "the new words", 120)
    team.settle()

    words = [*team.words, *by_deploy, *by_rebuild]
    spellings = [*words, *(base64.b64encode(word.encode()).decode() for word in words)]
    spellings.append(team["cp1"].succeed("sed -n 2p /disk/keys/kube/super-admin-key.pem").strip())
    team.kubegen("support", "--output", archive := team.folder / "support.tar.gz")
    with tarfile.open(archive) as opened:
        opened.extractall(team.folder / "seen", filter="data")
    (team.folder / "seen/output").write_text(team.said)
    (team.folder / "seen/history").write_text(team.git("log", "--all", "--patch"))
    for node in team.nodes.values():
        (team.folder / f"seen/journal-{node.name}").write_text(node.succeed("journalctl --all"))
    stores = (store.root / "nix/store", nix.STORE, team["cp1"].path("/nix/store"))
    assert holders(spellings, team.flake, team.folder / "seen", *stores) == []

    def on(node):
        tops = {top.name for top in node.path("/").iterdir()} - {"proc", "sys", "dev", "usr", "opt"}
        return holders(spellings, "--exclude-dir=rootfs", *(node.path(f"/{top}/") for top in tops))

    assert on(team["w2"]) == []
    assert (found := on(team["w1"])) and all("/volumes/kubernetes.io~secret/of-" in each for each in found)


@pytest.mark.threat("the key store, or a recipient's private key")
def test_one_operator_is_withdrawn_and_the_other_still_works(team):
    def may(operator):
        words = ("auth", "can-i", "*", "*", "--all-namespaces")
        return team.kubectl(f"--kubeconfig={team.folder / operator}", *words, check=False).split()[0]

    for operator in ("first", "second"):
        team.kubegen("kubeconfig", "--operator", operator, "--output", team.folder / operator)
        assert f"operator:{operator}" in team.kubectl(
            f"--kubeconfig={team.folder / operator}", "auth", "whoami"
        )
    assert [may("first"), may("second")] == ["yes", "yes"]

    authority = team["cp1"].succeed("cat /disk/keys/kube/ca.pem")
    team.inventory["operators"].remove("first")
    assert "kubegen:admins" in team.deploy()
    assert [may("first"), may("second")] == ["no", "yes"]
    assert team["cp1"].succeed("cat /disk/keys/kube/ca.pem") == authority
    assert "does not list first" in team.refusal("kubeconfig", "--operator", "first")
