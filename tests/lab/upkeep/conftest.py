"""One cluster for all of these tests: two control planes, a machine with etcd alone, and a worker."""

import pytest

from tests.lab.site import PUBLIC_KEY, Site

from .bucket import CONFIG, Bucket

INVENTORY = """
name: years
metrics: true
etcd:
  quota: 256MiB
  defragment: "2099-01-01"
  snapshots:
    schedule: "2099-01-01"
    upload: {to: "backups:prod/etcd", configFile: /run/secrets/rclone.conf, recipients: operator.pub, keep: 2}
defaults:
  modules: [secrets.nix]
  ssh: {connectionTimeout: 5s, retryTimeout: 8s}
nodes:
  cp1: {address: 10.0.0.11, role: control-plane}
  cp2: {address: 10.0.0.12, role: control-plane}
  e1: {address: 10.0.0.13, role: etcd}
  w1: {address: 10.0.0.21}
"""
MEMBERS = ("cp1", "cp2", "e1")
# In place of sops-nix, which would bring the file from the repository in the same way.
SECRETS = f"""{{ pkgs, ... }}: {{
  system.activationScripts.secrets =
    let file = builtins.toFile "rclone.conf" ''{CONFIG}'';
    in "${{pkgs.coreutils}}/bin/install -Dm400 ${{file}} /run/secrets/rclone.conf";
}}"""


@pytest.fixture(scope="package")
def deployed():
    with Site(INVENTORY, {"operator.pub": f"{PUBLIC_KEY} operator\n", "secrets.nix": SECRETS}) as site:
        site.inventory["keys"] = {"recipients": PUBLIC_KEY}
        site.environment["KUBEGEN_IDENTITY"] = str(site.identity)
        site.render()
        site.machines(*site.inventory["nodes"])
        site.deploy()
        yield site, Bucket(site)


@pytest.fixture
def site(deployed):
    deployed[0].wait_until_ready(60)
    deployed[0].settle()
    return deployed[0]


@pytest.fixture
def bucket(deployed):
    return deployed[1]
