"""A file in a volume outlasts all that `deploy` and `rollback` do, until `prune` is asked to delete it."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import pytest

from tests.lab import lab
from tests.lab.addons import servers
from tests.lab.agent.harness import claim, item, workload
from tests.lab.applications import mirror
from tests.lab.applications.test_helm import crd
from tests.lab.registry import registry
from tests.lab.site import Site, table
from tests.lab.waiting import eventually
from tests.toolbox import go

pytestmark = pytest.mark.long

INVENTORY = f"""
name: kept
addons: {{ localStorage: true }}
registries: {{ "*": {{ mirrors: "http://{servers.HOST}:{servers.MIRROR_PORT}" }} }}
nodes:
  box: {{ role: control-plane, address: 10.0.0.11 }}
"""
NAME = "{{ .Release.Name }}"
# It locks a new volume with its password, and starts on no other.
START = '[ -e /data/lock ] || echo "$WORD" >/data/lock; [ "$(cat /data/lock)" = "$WORD" ] && exec sleep 9999'
FAILING = """{ systemd.services.broken = {
  wantedBy = [ "multi-user.target" ];
  after = [ "kubegen-apply.service" ];
  serviceConfig.Type = "oneshot";
  script = "sleep 12; false"; # by then the agent has applied the new state
}; }"""


def application(name, namespace, word, volume):
    container = {"command": ["sh", "-c", START], "env": [{"name": "WORD", **word}]}
    container["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    found = workload("Deployment", name, namespace, container, replicas=1)
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": volume}}]
    found["spec"]["template"]["spec"] |= {"volumes": volumes, "terminationGracePeriodSeconds": 1}
    return found


PASSWORD = {"valueFrom": {"secretKeyRef": {"name": NAME, "key": "word"}}}
CHART = {
    "notes/Chart.yaml": "{ apiVersion: v2, name: notes, version: 1.0.0 }",
    "notes/templates/namespace.yaml": json.dumps(item("Namespace", "{{ .Release.Namespace }}", None)),
    "notes/templates/crd.yaml": json.dumps(crd("notes", "chart")),
    "notes/templates/claim.yaml": json.dumps(claim(NAME, None)),
    "notes/templates/application.yaml": json.dumps(application(NAME, None, PASSWORD, NAME)),
    "notes/templates/password.yaml": f"apiVersion: v1\nkind: Secret\nmetadata: {{ name: {NAME} }}\n"
    "stringData: { word: x{{ randAlphaNum 16 }} }",
}
LINE = {"notes": {"path": "notes", "namespace": "notes"}}
DATABASE = [crd("databases", "manifest"), item("Database", "one", "default", "lab.test/v1")]


@pytest.fixture(scope="module")
def site():
    lab.require()
    go.LOCAL_PATH.source.require()
    with Site(INVENTORY, CHART | {"failing.nix": FAILING}) as site:
        wanted = json.loads(site.kubegen("show", "--images", "--json").stdout)["images"]
        site.machines("box")
        with site.serve(registry(mirror.images(wanted)), port=servers.MIRROR_PORT):
            site.deploy()
            yield site


def inside(site, namespace, name, command):
    [pod] = eventually(lambda: running(site, namespace, name), f"one pod of {name}")
    return site.kubectl("exec", "-n", namespace, pod, "--", "sh", "-ec", command).strip()


def running(site, namespace, name):
    pods = site.get("pods", "-n", namespace, f"--selector=app={name}")["items"]
    return len(pods) == 1 and pods[0]["status"]["phase"] == "Running" and [pods[0]["metadata"]["name"]]


def files(site):
    return sorted(site["box"].succeed("find /var/lib/kubegen-volumes -name note -exec cat {} +").split())


def deploy(site, charts, *flags):
    site.inventory["charts"] = charts
    return site.deploy(*flags)


def interrupt(site, when):
    """Ctrl-C, at a moment when the new system is on trial and has applied its state."""
    site.render()
    options = {"cwd": site.home, "env": site.environment, "start_new_session": True}
    options["preexec_fn"] = lambda: signal.signal(
        signal.SIGINT, signal.SIG_DFL
    )  # a background job ignores it
    command = (sys.executable, "-m", "kubegen", *site.deploy_words("--timeout=25"))
    with site.spawn(*command, stdout=subprocess.PIPE, **options) as process:
        assert any(line.endswith(": switching\n") for line in process.stdout)
        eventually(when, "the new state", interval=0.2)
        os.killpg(process.pid, signal.SIGINT)
        print(process.stdout.read())
    assert process.returncode
    site["box"].wait_until_succeeds("grep -x undone /nix/var/nix/gcroots/kubegen/phase")


def has(site, *what):
    return bool(site.kubectl("get", "--ignore-not-found", "--output=name", *what))


def test_the_file_outlasts_every_change_and_only_prune_deletes_it(site):
    box, settings = site["box"], site.inventory["nodes"]["box"]
    application_of_the_chart = ("-n", "notes", "deployment/notes")

    @contextlib.contextmanager
    def harmless():
        """Afterwards the line is put back."""
        yield
        assert "precious" in files(site)
        settings.pop("modules", None)
        assert "behind PersistentVolumeClaim notes/notes" not in deploy(site, LINE)
        assert inside(site, "notes", "notes", "cat /data/note") == "precious"

    deploy(site, LINE)
    inside(site, "notes", "notes", "echo precious >/data/note")

    with harmless():
        plan = deploy(site, {})
        assert "delete Deployment notes/notes" in plan
        for left in ("PersistentVolumeClaim notes/notes", "Secret notes/notes", "Namespace notes"):
            assert f"leave behind {left}\n" in plan and left in site.kubegen("status").stdout
        assert not has(site, *application_of_the_chart)

    # The previous generation has no such chart.
    with harmless():
        plan = site.kubegen("rollback").stdout
        assert (
            "uninstall chart notes/notes" in plan and "leave behind PersistentVolumeClaim notes/notes" in plan
        )
        assert not has(site, *application_of_the_chart)
        assert "does not run what was rendered" in site.refusal("prune", "--yes")

    with harmless():
        deploy(site, {"diary": LINE["notes"]})
        inside(site, "notes", "diary", "echo renamed >/data/note")
    with harmless():
        deploy(site, {"notes": LINE["notes"] | {"namespace": "moved"}})
        inside(site, "moved", "notes", "echo moved >/data/note")

    # A trial that removes the line deletes nothing at all.
    with harmless():
        before = site.get(*application_of_the_chart)["metadata"]["uid"]
        site.inventory["charts"], settings["modules"] = {}, ["failing.nix"]
        site.render()
        assert table(site.refusal(*site.deploy_words()))["box"].startswith("went back")
        serial = json.loads((site.home / "cluster.lock.json").read_text())["state"]["serial"]
        assert f"Applied serial {serial}." in box.journal("kubegen-apply", 20)
        assert site.get(*application_of_the_chart)["metadata"]["uid"] == before

    # One that has added it takes it away again.
    for is_interrupted in (False, True):
        with harmless():
            deploy(site, {})
            site.inventory["charts"] = LINE
            slow = FAILING.replace("sleep 12; false", "sleep 12") if is_interrupted else FAILING
            site.add_module(box, "failing.nix", slow)
            if is_interrupted:
                interrupt(site, lambda: has(site, *application_of_the_chart))
            else:
                site.render()
                assert table(site.refusal(*site.deploy_words()))["box"].startswith("went back")
            assert "Bringing back the chart notes" in box.journal("kubegen-apply", 12)
            eventually(lambda: not has(site, *application_of_the_chart), "the old state to return")

    # The test plays the database's operator.
    site.inventory["manifests"] = {"database": DATABASE}
    site.deploy()
    owner = {"apiVersion": "lab.test/v1", "kind": "Database", "name": "one"}
    owner["uid"] = site.get("database/one")["metadata"]["uid"]
    for made in (claim("one"), application("one", "default", {"value": "fixed"}, "one")):
        site.apply(made | {"metadata": made["metadata"] | {"ownerReferences": [owner]}})
    inside(site, "default", "one", "echo owned >/data/note")
    for manifests in ({}, {"renamed": DATABASE}, {}):
        site.inventory["manifests"] = manifests
        assert ("leave behind Database default/one" in site.deploy()) == (not manifests)
        assert inside(site, "default", "one", "cat /data/note") == "owned"

    site.apply(claim("theirs"), application("theirs", "default", {"value": "fixed"}, "theirs"))
    inside(site, "default", "theirs", "echo theirs >/data/note")
    deploy(site, {})
    eventually(lambda: not site.get("pods", "-n", "notes")["items"], "the chart's pods to end")
    listing = site.kubegen("prune", "--dry-run").stdout
    assert [
        line.split()[1:3] for line in listing.splitlines() if line.startswith("PersistentVolumeClaim")
    ] == [[name, "1Mi"] for name in ("moved/notes", "notes/diary", "notes/notes")]
    assert "Aborted" in site.refusal("prune", input="n\n")
    assert files(site) == ["moved", "owned", "precious", "renamed", "theirs"]

    kinds = (
        "namespaces,crds,configmaps,secrets,deployments,persistentvolumeclaims,serviceaccounts,clusterroles"
    )

    def everything():
        found = (x | x["metadata"] for x in site.get(kinds, "--all-namespaces")["items"])
        return {(x["kind"], x["name"]) for x in found if x.get("namespace") not in ("notes", "moved")}

    before = everything()
    assert "-before-pruning.db" in site.kubegen("prune", input="y\n").stdout
    eventually(lambda: files(site) == ["theirs"], "the volumes to be deleted")
    assert before - everything() == {
        *(("Namespace", name) for name in ("notes", "moved")),
        *(("CustomResourceDefinition", f"{name}.lab.test") for name in ("notes", "databases")),
        *((kind, "one") for kind in ("Deployment", "PersistentVolumeClaim")),
    }
    assert site.kubegen("prune").stdout == "There is nothing to delete.\n"
    assert "left behind" not in site.kubegen("status").stdout


def test_a_dry_run_and_a_deployment_fail_for_what_does_not_work(site):
    site.inventory["manifests"] = {"typo": item("ConfigMap", "typo", date={})}
    site.render()
    assert "error: cannot apply ConfigMap default/typo" in site.refusal(*site.deploy_words("--dry-run"))

    site.inventory["manifests"] = {
        "app": workload("Deployment", "app", container={"command": ["false"]}, replicas=1)
    }
    site.render()
    assert "Deployment default/app does not work" in site.refusal(*site.deploy_words("--timeout=25"))
    eventually(lambda: "Deployment default/app does not work" in site.refusal("status"), "status to say so")
    site.inventory["manifests"] = {}
    site.deploy()
    site.kubegen("status")
