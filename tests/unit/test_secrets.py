"""A plain secret is refused by line and never quoted. What only looks like one passes."""

import re

import pytest
import yaml

from kubegen import secrecy
from kubegen.status.censor import outline
from tests.site import cluster_of, described

HUSH = "hu5h-hu5h"
SECRET = f"{{ apiVersion: v1, kind: Secret, metadata: {{ name: s }}, stringData: {{ a: {HUSH} }} }}"
BARE = f"{{ metadata: {{ name: s }}, data: {{ a: {HUSH} }} }}"
CHART = "charts: { app: { repository: 'https://charts.example.org', version: 1.0.0, values: %s } }"


def refused_lines(site, text, file="cluster.yaml"):
    output = site.write(text).refuses("render")
    assert HUSH not in output
    return [int(n) for n in re.findall(rf"{file}:(\d+).*would enter git and the Nix store", output)]


@pytest.mark.parametrize(
    "top",
    [
        f"manifests: {{ a: {SECRET} }}",
        f"manifests: {{ a: {{ apiVersion: v1, kind: SecretList, items: [{BARE}] }} }}",
        f"manifests: {{ a: {{ apiVersion: v1, kind: ConfigMapList, items: [{SECRET}] }} }}",
        f"manifests: {{ a: {{ apiVersion: a.io/v1, kind: B, metadata: {{ name: b }}, spec: [{SECRET}] }} }}",
        f'manifests: {{ a: "{SECRET}" }}',
        f"addons: {{ traefik: {{ values: {{ extraObjects: [{SECRET}] }} }} }}",
        f"addons: {{ dashboard: {{ values: {{ config: {{ oidc: {{ clientSecret: {HUSH} }} }} }} }} }}",
        f"defaults: {{ containerd: {{ settings: {{ a.example: {{ auth: {{ password: {HUSH} }} }} }} }} }}",
        f"nixpkgs: git+https://me:{HUSH}@git.example.org/nixpkgs",
        f"tailscale: {{ authKeyFile: /run/key, extraUpFlags: [--authkey={HUSH}] }}",
        f"tailscale: {{ authKeyFile: /run/key, extraUpFlags: [--auth-key, {HUSH}] }}",
        f"tailscale: {{ authKeyFile: /run/key, extraUpFlags: [-client-secret={HUSH}] }}",
        f"tailscale: {{ authKeyFile: /run/key, extraUpFlags: [--other=tskey-auth-{HUSH}] }}",
    ],
)
def test_wherever_it_stands(site, top):
    assert refused_lines(site, described(top)) == [2]


@pytest.mark.parametrize(
    "top",
    [
        f"charts: {{ a: {{ repository: 'https://me:{HUSH}@example.org', version: 1.0.0 }} }}",
        f"charts: {{ a: {{ chart: 'oci://me:{HUSH}@example.org/a', version: 1.0.0 }} }}",
        f"registries: {{ docker.io: {{ mirrors: 'https://me:{HUSH}@example.org' }} }}",
    ],
)
def test_a_url_that_may_have_no_login_is_shown_without_it(site, top):
    output = site.write(described(top)).refuses("render")
    assert "cluster.yaml:2" in output and "://[removed]@example.org" in output and HUSH not in output


def test_each_is_named_by_its_own_line_with_a_remedy_that_shows_an_encrypted_file(site):
    text = described(f"""
        addons:
          traefik: {{ values: {{ env: [{{ name: DNS_API_TOKEN, value: {HUSH} }}] }} }}
        {CHART % f"{{ adminPassword: {HUSH} }}"}
        manifests:
          app:
            apiVersion: v1
            kind: ConfigMap
            metadata: {{ name: app }}
            data: {{ DATABASE_URL: "postgres://app:{HUSH}@db/app" }}
    """)
    assert refused_lines(site, text) == [3, 4, 10]
    assert "valuesFile: values.sops.yaml" in site.refuses("validate")


def test_in_a_manifests_file(site):
    (site / "app.yaml").write_text(f"# first\n---\n{yaml.safe_dump(yaml.safe_load(SECRET))}")
    assert refused_lines(site, described("manifests: { a: app.yaml }"), "app.yaml") == [8]


@pytest.mark.parametrize(
    "values",
    [
        f"{{ auth: {{ rootPassword: {HUSH} }} }}",
        f"{{ env: [DB_PW={HUSH}] }}",
        f"{{ args: [--requirepass, {HUSH}] }}",
        f"{{ config: 'requirepass {HUSH}' }}",
        f"{{ encryptionKeyBase: {HUSH} }}",
        f'{{ ini: "[smtp]\\npassword = {HUSH}\\n" }}',
        f"{{ url: 'https://example.org/hook?token={HUSH}' }}",
        f"{{ header: 'Bearer {HUSH}' }}",
    ],
)
def test_whatever_its_form_unless_it_is_tagged_public(site, values):
    assert refused_lines(site, described(CHART % values)) == [2]
    tagged = re.sub(rf"""(['"][^'"]*|DB_PW=)?{HUSH}""", r"!public \g<0>", values)
    assert cluster_of(described(CHART % tagged)).charts["app"].values == yaml.safe_load(values)


@pytest.mark.parametrize(
    "values",
    [
        "{ existingSecret: db, passwordKey: password, secretName: tls }",
        "{ auth: { existingSecretPasswordKey: admin-password, secretKeys: { adminPassword: pw } } }",
        "{ env: [{ name: TOKEN, valueFrom: { secretKeyRef: { name: a, key: token } } }] }",
        "{ password: '', token: null, automountServiceAccountToken: true }",
        "{ password: '{{ .Values.other }}', apiKey: $API_KEY, url: 'postgres://a:$(PW)@db/a' }",
        "{ args: [--token-file=/run/token, --client-secret, 'file:/run/key'] }",
        "{ image: 'example.org:5000/a@sha256:0123', nginx: 'proxy_pass = upstream' }",
        '{ config: "# password: changeme\\nport: 1\\n" }',
    ],
)
def test_what_names_a_secret_or_stands_for_one_passes(values):
    assert not cluster_of(described(CHART % values)).warnings


@pytest.mark.parametrize("line", [f"key: '{HUSH}", f"key: {HUSH}: a", f"key: !{HUSH} a", f"key: *{HUSH}"])
def test_broken_yaml_is_not_quoted(site, line):
    assert HUSH not in site.write(described(line)).refuses("validate")


def test_a_typed_list_stands_for_its_items():
    cluster = cluster_of(
        described(f"manifests: {{ a: {{ apiVersion: v1, kind: ConfigMapList, items: [{BARE}] }} }}")
    )
    (item,) = cluster.inventory.attachments.manifests["a"]
    assert (item["apiVersion"], item["kind"], item["metadata"]["name"]) == ("v1", "ConfigMap", "s")


def test_a_log_loses_the_secret_and_keeps_the_rest():
    log = f"dial postgres://app:{HUSH}@db/app failed\nflags: --token={HUSH} --v=2\nprobe said known-value\n"
    assert secrecy.censored(log, ["known-value"]) == (
        "dial postgres://[removed]@db/app failed\nflags: --token=[removed] --v=2\nprobe said [removed]\n"
    )


def test_where_the_secrets_are_unknown_a_log_keeps_only_what_cannot_quote_one():
    head = "2027-01-02T03:04:05+00:00 w1"
    journal = (
        f"{head} systemd[1]: Started kubelet.\n"
        f'{head} kubelet[7]: I0102 03:04:05.6 7 prober.go:1] "Probe failed" output="{HUSH}"\n'
        f"{head} kubelet[7]: {HUSH}\n"
    )
    assert outline(journal).splitlines() == [
        f"{head} systemd[1]: Started kubelet.",
        f'{head} kubelet[7]: I0102 03:04:05.6 7 prober.go:1] "Probe failed" [removed]',
    ]
