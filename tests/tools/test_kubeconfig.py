"""What real kubectl makes of a user's files after `kubeconfig --merge`. It connects to nothing."""

import difflib
import json
import os
import subprocess

import pytest
import yaml

from tests.site import Site, described
from tests.toolbox import program

THEIRS = """\
# My clusters
apiVersion: v1
kind: Config
clusters:
  - name: "08"   # the old one
    cluster:
      server: https://old.example.org
users:
  - name: aws
    user:
      exec:
        apiVersion: client.authentication.k8s.io/v1beta1
        command: aws
        env:
          - name: ACCOUNT
            value: "012345678901"

contexts:
  - name: old
    context: {cluster: "08", user: aws}
"""
OIDC = "apiServer: { oidc: { issuer: 'https://id.example.org', clientID: k } }"


@pytest.fixture
def demo(site):
    site.write(described(OIDC)).render()
    (site.home / "kube").mkdir()
    return site


def kubectl(site, *words):
    command = [program("kubectl"), "config", *words]
    environment = os.environ | site.environment
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def view(site):
    found = json.loads(kubectl(site, "view", "--raw", "--output=json"))
    named = {
        kind: {e["name"]: e[kind] for e in found[f"{kind}s"] or ()} for kind in ("cluster", "user", "context")
    }
    return named | {"current": found.get("current-context")}


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.rstrip(),
        lambda text: json.dumps(yaml.safe_load(text), indent="\t"),
    ],
)
def test_the_users_text_stays_as_it_is(demo, saved):
    file = demo.home / "kube/config"
    file.write_bytes(text := saved(THEIRS).encode())
    before = view(demo)
    demo.run("kubeconfig", "--merge")
    after, merged = view(demo), file.read_bytes()
    assert after["current"] == "admin@demo"
    assert after["cluster"]["demo"]["server"] == "https://192.0.2.11:6443"
    assert all(before[kind].items() < after[kind].items() for kind in ("cluster", "user", "context"))
    rest = iter(merged)
    assert all(byte in rest for byte in text), "something was taken out"
    demo.run("kubeconfig", "--merge")
    assert file.read_bytes() == merged


@pytest.mark.parametrize(
    "text", ["", "# nothing yet", "{}", "clusters: null\nusers: []\ncontexts:\ncurrent-context: ''\n"]
)
def test_a_file_with_nothing_in_it(demo, text):
    (demo.home / "kube/config").write_text(text)
    demo.run("kubeconfig", "--merge")
    assert view(demo)["context"] == {"admin@demo": {"cluster": "demo", "user": "admin@demo"}}


@pytest.mark.parametrize(
    ("content", "words"),
    [(THEIRS.encode("utf-16"), "UTF-8"), (b"services: {}", "not a kubeconfig"), (b"- a", "not a kubeconfig")],
)
def test_what_is_no_kubeconfig_is_left_alone(demo, content, words):
    (demo.home / "kube/config").write_bytes(content)
    assert words in demo.refuses("kubeconfig", "--merge", "--force")


@pytest.mark.parametrize("name", ["1e3", "08", "y"])
@pytest.mark.parametrize("how", ["--merge", "--output={}"])
def test_a_name_that_go_would_not_read_as_text(site, name, how):
    site.write(described().replace("demo", name)).render()
    site.run("kubeconfig", how.format(site.home / "kube/config"))
    assert view(site)["context"][f"admin@{name}"]["cluster"] == name


def test_a_second_merge_renews_the_certificate_and_keeps_the_users_changes(demo):
    file = demo.home / "kube/config"
    demo.run("kubeconfig", "--merge")
    demo.edit("clientID: k }", "clientID: k }, endpoint: api.example.org").render()
    demo.run("kubeconfig", "--merge")
    assert view(demo)["cluster"]["demo"]["server"] == "https://api.example.org:6443"

    kubectl(demo, "set-context", "--current", "--namespace=team")
    kubectl(demo, "set-cluster", "demo", "--server=https://localhost:1", "--proxy-url=socks5://localhost:2")
    before = file.read_text().splitlines()
    demo.run("keys", "renew")
    output = demo.run("kubeconfig", "--merge").output
    new = [
        line.split()[1] for line in difflib.ndiff(before, file.read_text().splitlines()) if line[0] in "+-"
    ]
    assert set(new) == {"client-certificate-data:", "client-key-data:"}
    assert "the server stays https://localhost:1" in output
    demo.run("kubeconfig", "--merge", "--force")
    assert view(demo)["cluster"]["demo"]["server"] == "https://api.example.org:6443"
    assert view(demo)["context"]["admin@demo"]["namespace"] == "team"


def test_a_flag_that_the_user_gave_kubelogin_stays(demo):
    file = demo.home / "kube/config"
    demo.run("kubeconfig", "--oidc", "--merge")
    file.write_text(
        file.read_text().replace("- get-token\n", "- get-token\n      - --grant-type=device-code\n")
    )
    demo.edit("clientID: k", "clientID: new").render()
    demo.run("kubeconfig", "--oidc", "--merge")
    words = view(demo)["user"]["oidc@demo"]["exec"]["args"]
    assert {"--grant-type=device-code", "--oidc-client-id=new"} <= set(words)
    assert "--oidc-client-id=k" not in words


def test_with_several_files_an_entry_is_judged_and_changed_where_it_stands(demo):
    first, second = demo.home / "kube/a", demo.home / "kube/b"
    first.write_text(THEIRS)
    namesake = Site(demo.home, "other").write(described())
    namesake.render()
    namesake.run("kubeconfig", "--output", second)
    demo.environment["KUBECONFIG"] = os.pathsep.join(["", str(demo.home / "absent"), str(first), str(second)])
    assert f"{second}: error: it has another cluster named demo" in demo.refuses("kubeconfig", "--merge")

    second.unlink()
    demo.run("kubeconfig", "--output", second)
    demo.run("keys", "renew")
    demo.run("kubeconfig", "--merge")
    assert first.read_text() == THEIRS + "current-context: admin@demo\n"
    assert second.read_text() == demo.run("kubeconfig").stdout
    assert not (demo.home / "absent").exists()


@pytest.mark.parametrize(
    ("kind", "words"),
    [("user", ["set-credentials", "--token=theirs"]), ("context", ["set-context", "--cluster=08"])],
)
def test_another_clusters_entry_of_our_name_is_not_taken(demo, kind, words):
    (demo.home / "kube/config").write_text(THEIRS)
    kubectl(demo, words[0], "admin@demo", words[1])
    assert f"another {kind} named admin@demo" in demo.refuses("kubeconfig", "--merge")
    demo.run("kubeconfig", "--merge", "--force")
    assert view(demo)["user"]["admin@demo"].keys() == {"client-certificate-data", "client-key-data"}
    assert view(demo)["context"]["admin@demo"]["cluster"] == "demo"
