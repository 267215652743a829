"""What the certificates say, and when they are made again."""

import base64
import hashlib
import io
import json
import tarfile
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import yaml
from cryptography import x509

from tests.site import CP, W1, changed, described, example, snapshot


def reissued(site, *command):
    before = snapshot(site.store)
    output = site.run(*command).output
    return {path for path in changed(before, snapshot(site.store)) if path.endswith(".pem")}, output


def test_the_api_certificate_has_every_name_that_clients_use(site):
    site.write(
        described(
            """
            network: { services: [10.7.0.0/24, "fd00:7::/112"], domain: corp.internal }
            apiServer:
              { endpoint: API.example.org, vip: 192.0.2.10, extraSANs: ["*.lb.example", 203.0.113.9] }
            """,
            'cp1: { role: master, address: [192.0.2.11, "2001:db8::11"], domain: example.org }',
        )
    ).render()
    addresses = "10.7.0.1 fd00:7::1 192.0.2.10 192.0.2.11 2001:db8::11 203.0.113.9 127.0.0.1 ::1"
    names = "api.example.org *.lb.example cp1 cp1.example.org localhost kubernetes kubernetes.default"
    names += " kubernetes.default.svc kubernetes.default.svc.corp.internal"
    assert site.names("hosts/cp1/kube/apiserver") == {*names.split(), *map(ip_address, addresses.split())}
    own = {"cp1", "cp1.example.org", ip_address("192.0.2.11"), ip_address("2001:db8::11")}
    assert site.names("hosts/cp1/kube/kubelet-server") == own


def test_a_new_name_reissues_only_the_api_certificates_and_says_why(site):
    site.write(example("ha")).render()
    paths, output = reissued(site.edit("  vip:", "  extraSANs: lb.example.org\n  vip:"), "render")
    assert paths == {f"hosts/cp{n}/kube/apiserver{end}.pem" for n in "123" for end in ("", "-key")}
    assert "Reissued hosts/cp2/kube/apiserver.pem: it gains lb.example.org" in output


def test_each_node_has_its_own_keys_and_no_others(site):
    site.write(example("dual-stack-external-etcd")).render()
    files = snapshot(site.store / "hosts")
    assert {path.split("/")[1] for path in files if path.startswith("w1/")} == {"kube", "epoch"}
    assert {path.split("/")[1] for path in files if path.startswith("etcd1/")} == {"etcd", "epoch"}
    keys = [content for path, content in files.items() if path.endswith("-key.pem")]
    assert len(set(keys)) == len(keys)
    assert not {key.read_bytes() for key in site.store.glob("authority/*-ca-key.pem")} & set(keys)


def test_control_planes_share_their_secrets_and_lose_them_with_the_role(site):
    site.write(described("", CP, "cp2: { role: master, etcd: false, address: 192.0.2.12 }", W1)).render()
    for name in ("service-account-key.pem", "encryption.json"):
        assert len({path.read_bytes() for path in site.store.glob(f"hosts/cp?/kube/{name}")}) == 1
    site.edit("role: master, etcd: false, ", "").render()
    assert snapshot(site.store / "hosts/cp2").keys() == snapshot(site.store / "hosts/w1").keys()


def test_validity_starts_early_and_no_leaf_outlives_its_ca(site):
    site.write(described("keys: { caDays: 100 }")).render()
    ca, leaf = site.certificate("authority/etcd-ca"), site.certificate("hosts/cp1/etcd/peer")
    assert max(ca.not_valid_before_utc, leaf.not_valid_before_utc) < datetime.now(UTC) - timedelta(minutes=59)
    assert leaf.not_valid_after_utc == ca.not_valid_after_utc


def test_the_longest_name_fits(site):
    site.write(described("", CP, f"{'n' * 63}: {{ address: 192.0.2.21 }}")).render()
    assert "no file changed" in site.render("--fresh")
    site.render("--check")


def test_another_algorithm_reissues_the_leaves_and_keeps_the_cas(site):
    site.write(described()).render()
    paths, output = reissued(site.write(described("keys: { algorithm: ecdsa-p384 }")), "render")
    assert "its key is ecdsa-p256, not ecdsa-p384" in output
    assert site.certificate("hosts/cp1/kube/super-admin").public_key().key_size == 384
    assert not [path for path in paths if path.startswith("authority/")]


def attention(site):
    report = json.loads(site.run("keys", "status", "--json", status=1).stdout)["certificates"]
    return {row["certificate"]: row["attention"] for row in report if "expire" in (row["attention"] or "")}


def test_from_half_life_status_fails_and_a_render_reissues(site, travel):
    site.write(described()).render()
    travel(182)
    assert reissued(site, "render")[0] == set()
    travel(183)
    assert attention(site)["kube/apiserver"].startswith("it expires on")
    assert "Reissued hosts/cp1/kube/apiserver.pem: it expires on" in site.render()
    site.run("keys", "export", "cp1", "--tar", "-")
    site.run("keys", "status")


def test_renewal_works_after_expiry_and_keeps_the_cas(site, travel):
    site.write(described()).render()
    travel(400)
    assert attention(site)["kube/apiserver"].startswith("it expired on")
    assert "it expired on" in site.refuses("keys", "export", "cp1", "--tar", "-")
    paths, _ = reissued(site, "keys", "renew")
    assert len(paths) == 2 * 14
    assert not [path for path in paths if path.startswith("authority/")]
    assert site.certificate("hosts/cp1/kube/super-admin").not_valid_after_utc > datetime.now(UTC) + timedelta(
        days=760
    )


def test_an_expired_ca_is_extended_with_its_own_key(site, travel):
    site.write(described("keys: { caDays: 100 }")).render()
    old_leaf, lock = site.certificate("hosts/cp1/kube/super-admin"), site.lock
    travel(101)
    assert "keys renew" in site.refuses("render")
    assert "Extended kubernetes-ca" in site.run("keys", "renew").output
    assert "no file changed" in site.render()
    assert site.lock == lock
    old_leaf.verify_directly_issued_by(site.certificate("hosts/cp1/kube/ca"))


def test_export_gives_exactly_the_nodes_files(site):
    site.write(described("", CP, W1)).render()
    wanted, folder = snapshot(site.store / "hosts/cp1"), site.home / "exported"
    site.run("keys", "export", "cp1", "--to", folder)
    assert snapshot(folder) == wanted
    assert not [path for path in (folder, *folder.rglob("*")) if path.stat().st_mode & 0o077]
    with tarfile.open(
        fileobj=io.BytesIO(site.run("keys", "export", "cp1", "--tar", "-").stdout_bytes)
    ) as tar:
        assert {entry.name: tar.extractfile(entry).read() for entry in tar if entry.isfile()} == wanted
        assert {(entry.uid, entry.mode) for entry in tar} == {(0, 0o600), (0, 0o700)}
    assert "not one of this node's files" in site.refuses("keys", "export", "w1", "--to", folder)
    assert "Did you mean cp1?" in site.refuses("keys", "export", "cp", "--to", folder)


def test_a_users_kubeconfig_is_short_lived_and_not_kept(site):
    site.write(described()).render()
    before = snapshot(site.home)
    made = yaml.safe_load(site.run("kubeconfig", "--user", "ci", "--group", "a", "--group", "b c").stdout)
    pem = base64.b64decode(made["users"][0]["user"]["client-certificate-data"])
    certificate = x509.load_pem_x509_certificate(pem)
    assert certificate.subject.rfc4514_string() == "CN=ci,O=b c,O=a"
    assert certificate.not_valid_after_utc < datetime.now(UTC) + timedelta(hours=12, minutes=1)
    assert snapshot(site.home) == before


def test_an_operator_gets_a_short_certificate_in_their_own_name(site):
    def subject(*flags):
        made = yaml.safe_load(site.run("kubeconfig", *flags).stdout)
        pem = base64.b64decode(made["users"][0]["user"]["client-certificate-data"])
        certificate = x509.load_pem_x509_certificate(pem)
        assert certificate.not_valid_after_utc < datetime.now(UTC) + timedelta(hours=12, minutes=1)
        return certificate.subject.rfc4514_string()

    site.environment["LOGNAME"] = "first"
    site.write(described()).render()
    assert subject() == "CN=operator:first,O=kubeadm:cluster-admins"
    site.write(described("operators: [second, third]"))
    assert "`operators` does not list first" in site.refuses("kubeconfig")
    assert subject("--operator=second") == "CN=operator:second"
    site.environment["KUBEGEN_OPERATOR"] = "third"
    assert subject() == "CN=operator:third"


def test_merging_keeps_other_entries_and_other_clusters_of_the_name(site):
    site.write(described()).render()
    file = site.home / "kube/config"
    file.parent.mkdir()
    file.write_text("clusters: [{ name: demo, cluster: { server: x } }]\nusers: [{ name: mine }]\nother: 1\n")
    assert "another cluster named demo" in site.refuses("kubeconfig", "--merge")
    site.run("kubeconfig", "--merge", "--force")
    site.run("kubeconfig", "--merge")
    merged = yaml.safe_load(file.read_text())
    assert [user["name"] for user in merged["users"]] == ["mine", "admin@demo"]
    assert (merged["other"], merged["current-context"], file.stat().st_mode & 0o777) == (
        1,
        "admin@demo",
        0o600,
    )


def test_bootstrap_tokens_are_each_nodes_own_and_are_replaced_before_they_expire(site, travel):
    site.write(described("keys: { kubelets: bootstrap }", CP, W1)).render()

    def tokens():
        return {path.read_text() for path in site.store.glob("hosts/*/kube/bootstrap-token")}

    first = tokens()
    assert len(first) == 2
    assert snapshot(site.store / "hosts/w1/kube").keys() == {
        "ca.pem",
        "bootstrap-token",
        "kube-proxy.pem",
        "kube-proxy-key.pem",
        "network-policy.pem",
        "network-policy-key.pem",
    }
    site.render()
    assert tokens() == first
    travel(0.7)
    assert "Would write hosts/w1/kube/bootstrap-token" in site.render("--check")
    site.render()
    assert not tokens() & first


def test_k3s_agents_get_only_a_token_that_pins_the_servers_ca(site):
    site.write(example("k3s")).render()
    agent, server = snapshot(site.store / "hosts/agent"), snapshot(site.store / "hosts/server-0")
    assert agent.keys() == {"epoch", "kube/ca.pem", "k3s/agent-token"}
    pinned = f"K10{hashlib.sha256(server['k3s/server-ca.crt']).hexdigest()}::".encode()
    assert agent["k3s/agent-token"].startswith(pinned + b"node:")
    assert server["k3s/server-token"].startswith(pinned + b"server:")
    assert agent["k3s/agent-token"][-32:] != server["k3s/server-token"][-32:]
    assert server["k3s/service.key"].startswith(b"-----BEGIN RSA")
    kubeconfig = yaml.safe_load(site.run("kubeconfig").stdout)
    own = base64.b64decode(kubeconfig["users"][0]["user"]["client-certificate-data"])
    x509.load_pem_x509_certificate(own).verify_directly_issued_by(
        x509.load_pem_x509_certificate(server["k3s/client-ca.crt"])
    )
    assert (
        base64.b64decode(kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"])
        == server["k3s/server-ca.crt"]
    )


def test_a_ca_from_a_clock_that_was_ahead_is_reported_and_repaired(site, travel):
    travel(400)
    site.write(described()).render()
    fingerprints = site.lock["fingerprints"]
    travel(0)
    assert "kubernetes-ca is not valid until" in site.render()
    rows = json.loads(site.run("keys", "status", "--json", status=1).stdout)["certificates"]
    assert "not valid until" in rows[0]["attention"]
    assert "keys renew" in site.refuses("keys", "export", "cp1", "--to", site.home / "cp1")
    site.run("keys", "renew")
    site.run("keys", "export", "cp1", "--to", site.home / "cp1")
    site.run("keys", "status")
    assert site.certificate("hosts/cp1/kube/ca").not_valid_before_utc < datetime.now(UTC)
    assert "warning" not in site.render("--check")
    assert site.lock["fingerprints"] == fingerprints


def test_what_a_node_may_have_is_not_reported_as_delivered(site):
    site.write(described()).render()
    site.edit("nodes:", "apiServer: { extraSANs: a.example }\nnodes:").render()
    rows = json.loads(site.run("keys", "status", "--json", status=1).stdout)["certificates"]
    assert not any(row["delivered"] for row in rows)
    assert [row["certificate"] for row in rows if row["attention"]] == ["kube/apiserver"]


def test_a_mighty_or_lasting_certificate_draws_a_warning_and_is_listed(site, travel):
    site.write(described()).render()
    assert "warning" not in site.run("kubeconfig", "--user=ci").stderr
    said = site.run("kubeconfig", "--user=rescue", "--group=system:masters", "--valid-for=300d").stderr
    assert "whatever RBAC says" in said and "lasts 300 days" in said
    listed = site.run("keys", "status").stdout
    assert "user rescue in system:masters" in listed and "user ci" not in listed
    travel(301)
    assert "rescue" not in site.run("keys", "status", status=1).stdout
