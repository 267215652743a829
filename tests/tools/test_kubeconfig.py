"""What real kubectl makes of a user's files after `kubeconfig --merge`. It reaches no cluster."""

import difflib
import json
import os
import re
import shlex
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from kubegen.support.tables import CONSTANTS
from tests.site import PYTHONPATH, Site, described, snapshot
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


def without_credentials(text):
    """Each run issues new ones."""
    return re.sub(r'(client-(certificate|key)-data"?: "?)[\w+/=]+', r"\1", text)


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
    assert merged.count(b"\r\n") == (merged.count(b"\n") if b"\r\n" in text else 0)
    demo.run("kubeconfig", "--merge")
    assert without_credentials(file.read_bytes().decode()) == without_credentials(merged.decode())


UNUSUAL = """\
# note 1
--- # note 2
kind:\tConfig\t# note 3
current-context: # note 4
    'y'
preferences: {colors: True}
clusters:
    -   name: !!str 08
        cluster: &shared
            server: https://old.example.org:6443/a#b
            insecure-skip-tls-verify: yes
            extensions:
            - name: numbers
              extension: {a: 010, b: 1e3, c: ~, d: 0x1F, e: 1_000, f: 2001-01-01, g: 1.10, h: "a\tb", i: }
    -   name: "1e3"
        cluster:
            <<: *shared
            tls-server-name: >-
                folded
users: [  # note 5
    {name: 'y', user: {token: "a #b"}},  # note 6
    # note 7
]
contexts:
- name: admin@demo
  context:
    cluster: "08"  # note 8
  # note 9
- name: 'y'
  context: {cluster: "1e3", user: 'y'}
...
# note 10
"""


def test_unusual_yaml_keeps_its_meaning_and_its_comments(demo):
    (file := demo.home / "kube/config").write_text(UNUSUAL)
    before = view(demo)
    del before["context"]["admin@demo"]
    demo.run("kubeconfig", "--merge", "--force")
    after = view(demo)
    assert (after["current"], after["context"]["admin@demo"]["cluster"]) == ("admin@demo", "demo")
    assert all(before[kind].items() < after[kind].items() for kind in ("cluster", "user", "context"))
    assert sorted(map(int, re.findall(r"# note (\d+)", file.read_text()))) == list(range(1, 11))


def test_a_file_with_a_repeated_key_is_left_alone(demo):
    (demo.home / "kube/config").write_text(THEIRS + "kind: Config\n")
    assert "repeated key" in demo.refuses("kubeconfig", "--merge")


def test_a_render_does_not_load_the_yaml_editor(demo):
    command = [sys.executable, "-X", "importtime", "-m", "kubegen", "render"]
    environment = os.environ | demo.environment | {"PYTHONPATH": PYTHONPATH}
    result = subprocess.run(command, cwd=demo.folder, env=environment, capture_output=True, check=True)
    assert b"kubegen.pki.issuing" in result.stderr
    assert b"ruamel" not in result.stderr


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


SECRET = "a: 'b' $(c) #d"


def secrets_for_kubelogin(site):
    """kubectl runs its plug-in before it connects. This one notes its arguments, and fails."""
    plugin = site.home / "bin/kubectl-oidc_login"
    plugin.parent.mkdir(exist_ok=True)
    plugin.write_text('#!/bin/sh\nprintf "%s\\n" "$@" > "$0.args"\nexit 1\n')
    plugin.chmod(0o755)
    path = os.pathsep.join([str(plugin.parent), str(program("kubectl").parent), os.environ["PATH"]])
    with socket.create_server(("127.0.0.1", 0)) as own:
        command = [program("kubectl"), f"--server=https://127.0.0.1:{own.getsockname()[1]}", "get", "--raw=/"]
        environment = os.environ | site.environment | {"PATH": path}
        subprocess.run(command, env=environment, capture_output=True, timeout=30)
    noted = plugin.with_suffix(".args")
    words = noted.read_text().splitlines()
    noted.unlink()
    return [word for word in words if not word.startswith(("get-token", "--oidc-issuer", "--oidc-client-id"))]


def test_kubelogin_gets_the_clients_secret_which_stays_until_there_is_a_new_one(demo):
    file, config = demo.home / "secret", demo.home / "kube/config"
    file.write_text(SECRET + "\r\n")
    demo.run("kubeconfig", "--oidc", "--client-secret-file", file, "--output", config)
    demo.run("kubeconfig", "--oidc", "--merge")
    assert secrets_for_kubelogin(demo) == [f"--oidc-client-secret={SECRET}"]
    assert config.stat().st_mode & 0o077 == 0
    holders = {path for path, content in snapshot(demo.home).items() if b"$(c)" in content}
    assert holders == {"secret", "kube/config"}

    by_hand = "- get-token\n      - --oidc-client-secret\n      - older\n"
    config.write_text(config.read_text().replace("- get-token\n", by_hand))
    file.write_text("new")
    demo.run("kubeconfig", "--oidc", "--client-secret-file", file, "--merge")
    assert secrets_for_kubelogin(demo) == ["--oidc-client-secret=new"]


def test_a_clients_secret_can_come_through_a_pipe(demo):
    command = [sys.executable, "-m", "kubegen", "kubeconfig", "--oidc", "--client-secret-file=-", "--merge"]
    environment = os.environ | demo.environment | {"PYTHONPATH": PYTHONPATH}
    subprocess.run(command, input=b"piped\n", cwd=demo.folder, env=environment, check=True)
    assert secrets_for_kubelogin(demo) == ["--oidc-client-secret=piped"]


@pytest.mark.parametrize(
    ("place", "content", "said"),
    [
        ("secret", None, "cannot read the client's secret"),
        ("secret", b"\n", "not one line of text"),
        ("secret", b"hidden\nhidden", "not one line of text"),
        ("secret", b"hidden\xff", "not one line of text"),
        ("cluster/secret", b"hidden", "Nix store"),
    ],
)
def test_a_bad_file_for_the_clients_secret_is_refused(demo, place, content, said):
    if content:
        (demo.home / place).write_bytes(content)
    refusal = demo.refuses("kubeconfig", "--oidc", "--merge", "--client-secret-file", demo.home / place)
    assert said in refusal
    assert "hidden" not in refusal
    assert "needs --oidc" in demo.run("kubeconfig", "--client-secret-file", place, status=2).output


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
    assert without_credentials(second.read_text()) == without_credentials(demo.run("kubeconfig").stdout)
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


class Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posted = self.path, self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(201)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(b'{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding"}')


@pytest.mark.parametrize("user", ["alice", "team/o'neil, jr"])
def test_a_users_kubeconfig_comes_with_the_command_that_gives_them_rights(demo, user):
    demo.run("kubeconfig", "--merge")
    hint = demo.run("kubeconfig", "--user", user, "--merge").stderr
    assert "Forbidden" in hint
    _, *words = shlex.split(next(line for line in hint.splitlines() if line.startswith("    kubectl ")))
    assert words[0].removeprefix("--context=") in view(demo)["context"].keys() - {view(demo)["current"]}
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        local = [f"--server=http://127.0.0.1:{server.server_port}", f"--cache-dir={demo.home}/cache"]
        subprocess.run([program("kubectl"), *local, *words], env=os.environ | demo.environment, check=True)
        server.shutdown()
    path, body = server.posted
    assert "/clusterrolebindings" in path and user.encode() in body


def test_an_admin_needs_no_such_hint(demo):
    assert "Forbidden" not in demo.run("kubeconfig").stderr
    assert demo.run("kubeconfig", "--user", "bob", "--group", CONSTANTS["adminGroup"]).stderr == ""


def test_k3s_admin_is_known_again_though_another_ca_has_signed_it(site):
    site.write(described("distribution: k3s")).render()
    for _ in range(2):
        site.run("kubeconfig", "--merge")
    assert list(view(site)["user"]) == ["admin@demo"]


def test_merges_at_the_same_time_lose_no_entry(demo):
    command = [sys.executable, "-m", "kubegen", "kubeconfig", "--merge", "--user"]
    options = {"cwd": demo.folder, "env": os.environ | demo.environment | {"PYTHONPATH": PYTHONPATH}}
    (demo.home / "kube/config").write_text(THEIRS + "# slow to read\n" * 4000)
    running = [subprocess.Popen([*command, name], **options) for name in "abcdef"]
    assert [process.wait() for process in running] == [0] * 6
    assert set(view(demo)["user"]) == {"aws", *(f"{name}@demo" for name in "abcdef")}
