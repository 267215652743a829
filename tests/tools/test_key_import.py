"""`keys import`, with keys that real kubeadm, Go and OpenSSL have made. OpenSSL judges the result."""

import base64
import json
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding

from kubegen.pki import certificates
from kubegen.project import Project
from tests.site import CP, W1, described, snapshot
from tests.toolbox import program

from .team import Team
from .test_pki import verifies

CA = ("basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign")
LEAVES = {"ca": "kube/apiserver", "etcd/ca": "etcd/peer", "front-proxy-ca": "kube/front-proxy-client"}


@pytest.fixture(scope="module")
def made_by_kubeadm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubeadm")
    version = run(program("kubeadm"), "version", "--output=short").strip()
    common = (f"--cert-dir={folder}/pki", f"--kubernetes-version={version}")
    run(
        program("kubeadm"),
        "init",
        "phase",
        "certs",
        "all",
        *common,
        "--apiserver-advertise-address=192.0.2.1",
    )
    return folder / "pki"


@pytest.fixture
def pki(site, made_by_kubeadm):
    site.write(described("", CP, W1))
    return shutil.copytree(made_by_kubeadm, site.home / "old/pki")


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def openssl(*arguments):
    run(program("openssl"), *arguments)


def new_ca(stem, *options, extensions=CA, subject="/CN=kubernetes", key="ec"):
    """With nothing from OpenSSL's own configuration."""
    kind = ("-newkey", key, *(("-pkeyopt", "ec_paramgen_curve:P-256") if key == "ec" else ()))
    added = (word for each in extensions for word in ("-addext", each))
    files = ("-keyout", f"{stem}.key", "-out", f"{stem}.crt")
    openssl(
        "req", "-x509", "-config", "/dev/null", "-nodes", *kind, "-subj", subject, *added, *files, *options
    )


def redate(stem, start, end):
    ca = certificates.Pair.load(Path(f"{stem}.crt").read_bytes(), Path(f"{stem}.key").read_bytes())
    moments = (datetime.now(UTC) + timedelta(days) for days in (start, end))
    builder = x509.CertificateBuilder(
        ca.subject, ca.subject, ca.key.public_key(), 1, *moments, list(ca.certificate.extensions)
    )
    Path(f"{stem}.crt").write_bytes(builder.sign(ca.key, hashes.SHA256()).public_bytes(Encoding.PEM))


def on_cp1(site, path):
    return site.store / f"hosts/cp1/{path}.pem"


@pytest.mark.parametrize("folder", ["pki", "."])
def test_kubeadms_folder_starts_the_store(site, pki, folder):
    said = site.run("keys", "import", pki.parent / folder).output
    assert said.count("imported from") == 4 and "--no-bootstrap" in said and "warning" not in said
    for ca, leaf in LEAVES.items():
        assert verifies(pki / f"{ca}.crt", on_cp1(site, leaf))
    assert on_cp1(site, "kube/ca").read_bytes() == (pki / "ca.crt").read_bytes()
    assert on_cp1(site, "kube/service-account").read_bytes() == (pki / "sa.pub").read_bytes()
    site.run("render", "--check")

    before = snapshot(site.store)
    site.run("keys", "import", pki)
    assert snapshot(site.store) == before


def test_kubesprays_two_folders(site, pki):
    ssl, etcd = pki.rename(pki.with_name("ssl")), site.home / "etcd/ssl"
    shutil.rmtree(ssl / "etcd")
    etcd.mkdir(parents=True)
    new_ca(etcd / "ca", extensions=["basicConstraints=CA:TRUE"], subject="/CN=etcd-ca", key="rsa:2048")
    (etcd / "ca.crt").rename(etcd / "ca.pem"), (etcd / "ca.key").rename(etcd / "ca-key.pem")
    assert f"etcd-ca: imported from {etcd}/ca-key.pem" in site.run("keys", "import", ssl, etcd).output
    assert verifies(etcd / "ca.pem", on_cp1(site, "etcd/peer"), strict=False)


def test_files_named_one_by_one_win_and_the_other_cas_are_made(site, pki):
    new_ca(own := site.home / "own")
    named = ("--kubernetes-ca", f"{own}.crt", f"{own}.key")
    assert "no service-account key was found" in site.refuses("keys", "import", *named)
    said = site.run("keys", "import", *named, "--service-account-key", pki / "sa.key").output
    assert "etcd-ca: made by kubegen\nfront-proxy-ca: made by kubegen" in said
    assert verifies(f"{own}.crt", on_cp1(site, "kube/apiserver"))

    site.run("keys", "import", pki, *named, "--new-cluster")
    assert verifies(f"{own}.crt", on_cp1(site, "kube/apiserver"))
    assert verifies(pki / "etcd/ca.crt", on_cp1(site, "etcd/peer"))


@pytest.fixture(scope="module")
def made_by_go(tmp_path_factory):
    if not shutil.which("go"):
        pytest.skip("go is not on the PATH")
    return json.loads(run("go", "run", Path(__file__).with_name("cas.go")))


@pytest.fixture
def talos(site, pki, made_by_go):
    """Its secrets file. Beside it are the old Kubernetes CA, and a client's certificate under that."""
    certs = {name: {half: ca[half] for half in ("crt", "key")} for name, ca in made_by_go.items()}
    certs["k8sserviceaccount"] = {"key": base64.b64encode((pki / "sa.key").read_bytes()).decode()}
    for name, half in (("old-ca", "crt"), ("old-client", "client")):
        (site.home / name).write_bytes(base64.b64decode(made_by_go["k8s"][half]))
    (file := site.home / "secrets.yaml").write_text(yaml.safe_dump({"cluster": {"id": "a"}, "certs": certs}))
    return file


def test_leaves_copy_the_key_identifier_of_a_ca_that_go_has_made(site, talos):
    site.run("keys", "import", talos)
    old_ca = x509.load_pem_x509_certificate((site.home / "old-ca").read_bytes())
    stated = old_ca.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
    assert stated != x509.SubjectKeyIdentifier.from_public_key(old_ca.public_key()), "Go is older than 1.25"
    assert verifies(site.home / "old-ca", on_cp1(site, "kube/apiserver"), "-purpose", "sslserver")
    assert verifies(on_cp1(site, "etcd/ca"), on_cp1(site, "etcd/peer"))
    assert verifies(
        on_cp1(site, "kube/front-proxy-ca"), on_cp1(site, "kube/front-proxy-client"), strict=False
    )


def test_an_imported_ca_is_extended_and_rotated_under_its_old_clients(site, talos):
    site.run("keys", "import", talos)
    keyring = Project.open(site.folder, keys=site.store).keys()
    keys, before = keyring.cluster.spec.keys, keyring.authority

    extended = before.extended(keys, keyring.now + timedelta(90)).cas["kubernetes-ca"]
    assert extended.expires > keyring.now + timedelta(3000)
    (site.home / "extended").write_bytes(extended.pem)
    later = ("-attime", str(int((keyring.now + timedelta(91)).timestamp())))
    assert verifies(site.home / "extended", site.home / "old-client", *later)

    rotating = before.begin_rotation(["kubernetes-ca"], keys, keyring.now)
    keyring.store.keep(rotating.at(rotating.generations.advance()), before)
    site.render()
    served = on_cp1(site, "kube/apiserver")
    assert not verifies(site.home / "old-ca", served)
    assert verifies(site.home / "old-ca", served, "-untrusted", served)


@pytest.mark.parametrize(
    ("options", "extensions"),
    [
        (["-set_serial", "0"], CA),
        ([], (*CA, "subjectKeyIdentifier=none")),
        ([], ["basicConstraints=CA:TRUE"]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_ca_that_strict_programs_reject_is_signed_again(site, pki, options, extensions):
    new_ca(pki / "ca", *options, extensions=extensions)
    new_ca(
        client := pki / "client",
        "-CA",
        pki / "ca.crt",
        "-CAkey",
        pki / "ca.key",
        subject="/CN=a",
        extensions=[],
    )
    assert "warning" not in site.run("keys", "import", pki).output.lower()
    assert site.certificate("hosts/cp1/kube/ca").serial_number > 0
    assert verifies(on_cp1(site, "kube/ca"), on_cp1(site, "kube/apiserver"))
    assert verifies(pki / "ca.crt", on_cp1(site, "kube/apiserver"), strict=False)
    assert verifies(on_cp1(site, "kube/ca"), f"{client}.crt", strict=False)


def test_no_bridge_is_made_under_a_ca_that_may_sign_none(site, pki):
    new_ca(pki / "ca", extensions=(f"{CA[0]},pathlen:0", CA[1]))
    site.run("keys", "import", pki)
    keyring = Project.open(site.folder, keys=site.store).keys()
    assert not keyring.authority.begin_rotation(
        ["kubernetes-ca"], keyring.cluster.spec.keys, keyring.now
    ).has_bridge


def intermediate(pki):
    new_ca(pki / "root", subject="/CN=head office")
    new_ca(pki / "ca", "-CA", pki / "root.crt", "-CAkey", pki / "root.key")
    (pki / "ca.crt").write_bytes((pki / "ca.crt").read_bytes() + (pki / "root.crt").read_bytes())


def copy(pki, *pairs):
    for source, target in pairs:
        shutil.copy(pki / source, pki / target)


def lock_with_passphrase(pki):
    openssl("pkey", "-in", pki / "ca.key", "-aes256", "-passout", "pass:word", "-out", pki / "locked")
    copy(pki, ("locked", "ca.key"))


FAULTS = {
    "ca.crt: error: the private key does not match": lambda pki: copy(pki, ("apiserver.key", "ca.key")),
    "sa.pub: error: the private key does not match": lambda pki: copy(pki, ("apiserver.key", "sa.key")),
    "etcd/ca.crt: error: the private key does not match": lambda pki: copy(pki, ("sa.key", "etcd/ca.key")),
    "ca.crt: error: this CA expired on": lambda pki: redate(pki / "ca", -9, -1),
    "etcd/ca.crt: error: this CA expired on": lambda pki: redate(pki / "etcd/ca", -9, -1),
    "ca.crt: error: this CA is not valid until": lambda pki: redate(pki / "ca", 1, 9),
    "ca.crt: error: this is an intermediate CA, signed by CN=head office": intermediate,
    "ca.crt: error: this certificate is not a CA's": lambda pki: copy(
        pki, ("apiserver.crt", "ca.crt"), ("apiserver.key", "ca.key")
    ),
    "ca.crt: error: this CA is limited to some names": lambda pki: new_ca(
        pki / "ca", extensions=(*CA, "nameConstraints=permitted;DNS:example.org")
    ),
    "etcd/ca.crt: error: etcd-ca and kubernetes-ca are one CA": lambda pki: copy(
        pki, ("ca.crt", "etcd/ca.crt"), ("ca.key", "etcd/ca.key")
    ),
    "ca.crt: error: the private key of this kubernetes-ca is missing": lambda pki: (pki / "ca.key").unlink(),
    "ca.key: error: the certificate of this kubernetes-ca is missing": lambda pki: (pki / "ca.crt").unlink(),
    "ca.key: error: this key has a passphrase": lock_with_passphrase,
    "ca.key: error: this is neither an RSA nor an ECDSA key": lambda pki: new_ca(pki / "ca", key="ed25519"),
    "ca.key: error: this is not a private key": lambda pki: copy(pki, ("ca.crt", "ca.key")),
    "ca.crt: error: this is not a certificate": lambda pki: (pki / "ca.crt").write_text(""),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_key_is_refused_and_nothing_is_written(site, pki, message):
    FAULTS[message](pki)
    said = site.refuses("keys", "import", pki)
    assert f"{pki}/{message}" in said and said.count("error") == 1 and "BEGIN" not in said
    assert not (site.home / "data").exists()


def test_what_is_left_behind_is_named(site, pki):
    (pki / "etcd/ca.key").unlink()
    (pki / "ca.crt").write_bytes((pki / "front-proxy-ca.crt").read_bytes() + (pki / "ca.crt").read_bytes())
    openssl("pkey", "-in", pki / "apiserver.key", "-pubout", "-out", pki / "older")
    (pki / "sa.pub").write_bytes((pki / "older").read_bytes() + (pki / "sa.pub").read_bytes())
    said = site.run("keys", "import", pki).output
    for warning in ("has no private key, so a new CA is made", "holds other CAs too", "holds older keys too"):
        assert warning in said


def test_files_with_the_line_ends_of_windows_give_the_same_store(site, pki):
    original = (pki / "ca.crt").read_bytes()
    for file in (file for file in pki.rglob("*") if file.is_file()):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    site.run("keys", "import", pki)
    assert on_cp1(site, "kube/ca").read_bytes() == original


def test_keys_that_a_render_has_made_are_never_replaced(site, pki):
    site.render()
    first = site.store
    kept = snapshot(first)
    assert "has other keys already" in site.refuses("keys", "import", pki)
    site.run("keys", "import", pki, "--new-cluster")
    assert site.store != first and snapshot(first) == kept
    assert verifies(pki / "ca.crt", on_cp1(site, "kube/apiserver"))


def test_it_starts_an_encrypted_store_too(pki, tmp_path):
    site = (team := Team(tmp_path)).site
    site.write(team.inventory("first")).run("keys", "import", pki)
    site.run("keys", "export", "cp1", "--to", site.home / "cp1")
    assert verifies(pki / "ca.crt", site.home / "cp1/kube/apiserver.pem")
    assert not [path for path, content in snapshot(site.folder).items() if b"PRIVATE KEY-----\n" in content]


def test_wrong_sources_are_refused(site, pki, talos):
    assert "Give a SOURCE" in site.run("keys", "import", status=2).output
    assert "knows no keys in here" in site.refuses("keys", "import", site.folder)
    assert "talosctl gen secrets" in site.refuses("keys", "import", site / "cluster.yaml")
    assert "holds another kubernetes-ca" in site.refuses("keys", "import", pki, talos)
    assert "is inside the flake" in site.refuses("keys", "import", shutil.copytree(pki, site / "pki"))
    text = talos.read_text()
    talos.write_text(text.replace("crt: ", "crt: ENC[", 1))
    assert "secrets.yaml:3: error: `crt` is not base64" in site.refuses("keys", "import", talos)
    talos.write_text(f"{text}sops: {{ version: 3 }}\n")
    assert "is encrypted with sops" in site.refuses("keys", "import", talos)
    site.write(described("distribution: k3s"))
    assert "k3s cannot take over" in site.refuses("keys", "import", pki)
