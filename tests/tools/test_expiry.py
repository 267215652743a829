"""A node reads its certificates' dates with the real OpenSSL."""

import subprocess

import pytest

from kubegen_node.keys import certificates
from kubegen_node.process import Refusal
from tests.toolbox import program


def test_only_the_certificate_that_has_run_out_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(program("openssl").parent), prepend=":")
    (folder := tmp_path / "kube").mkdir()
    request = "openssl req -new -newkey ed25519 -nodes -subj /CN=a -keyout a-key.pem -out request"
    subprocess.run(request.split(), cwd=folder, check=True, capture_output=True)
    for name, days in (("fresh", 365), ("old", 0)):
        signing = f"openssl x509 -req -in request -key a-key.pem -days {days} -out {name}.pem"
        subprocess.run(signing.split(), cwd=folder, check=True, capture_output=True)
    with pytest.raises(Refusal, match=r"old\.pem is valid only until") as refusal:
        certificates.main(certificates.Settings(tmp_path, 30, {}), "check")
    assert "fresh" not in str(refusal.value)
