"""What kubegen reads in snapshots that a real etcd wrote."""

import base64
import http.client
import json
import subprocess

import pytest

from kubegen.errors import KubegenError
from kubegen.project import Project
from kubegen.snapshots import bolt, contents
from tests.site import Site, described
from tests.toolbox import go

from .lab import Lab
from .waiting import eventually


def test_a_snapshot_is_judged_by_what_it_holds_now(tmp_path):
    folder = Site(tmp_path).write(described())
    folder.render()
    authority = Project.open(folder.folder, keys=folder.store).keys().authority
    (key_name,) = authority.secrets_keys()
    ours = f"k8s:enc:secretbox:v1:{key_name}:ciphertext".encode()
    theirs = b"k8s:enc:secretbox:v1:key-0123456789abcdef:ciphertext"
    file = tmp_path / "snapshot.db"

    with Lab() as lab:
        etcd = lab.spawn(
            go.ETCD.program("etcd"),
            f"--data-dir={lab.folder}/etcd",
            "--unsafe-no-fsync",
            stderr=subprocess.DEVNULL,
        )
        eventually(lambda: lab.run(go.ETCD.program("etcdctl"), "endpoint", "health"), "etcd")

        def write(key, value=None):
            fields = {"key": key.encode(), **({"value": value} if value else {})}
            body = json.dumps({name: base64.b64encode(each).decode() for name, each in fields.items()})
            with lab.outside():
                connection = http.client.HTTPConnection("127.0.0.1", 2379)
                connection.request("POST", f"/v3/kv/{'put' if value else 'deleterange'}", body)
                return int(json.load(connection.getresponse())["header"]["revision"])

        def examine():
            lab.run(go.ETCD.program("etcdctl"), "snapshot", "save", file)
            return contents.examine(file, authority)

        with pytest.raises(KubegenError, match="no Kubernetes objects"):
            examine()
        write("/registry/secrets/default/a", theirs)
        with pytest.raises(KubegenError, match="cannot decrypt 1 of its Secrets, such as default/a"):
            examine()

        write("/registry/secrets/default/a", ours)
        write("/registry/secrets/default/gone", theirs)
        write("/registry/secrets/default/gone")
        for number in range(1, 301):
            revision = write(f"/registry/configmaps/default/{number}", theirs * number)
        assert examine() == contents.Snapshot(file, revision, objects=301, secrets=1)

        bumped = ("--bump-revision=1000", "--mark-compacted", f"--data-dir={lab.folder}/restored")
        lab.run(go.ETCD.program("etcdutl"), "snapshot", "restore", file, *bumped)
        *_, last = bolt.history((lab.folder / "restored/member/snap/db").read_bytes())
        assert last == (revision + 1000, b"", None)

        whole = file.read_bytes()
        for damaged in (whole[:-4096], whole[:50000] + bytes([whole[50000] ^ 1]) + whole[50001:]):
            file.write_bytes(damaged)
            with pytest.raises(KubegenError, match="checksum is wrong"):
                contents.examine(file, authority)

        write("/registry/configmaps/kube-system/kube-root-ca.crt", b"k8s\0" + authority.cas["etcd-ca"].pem)
        with pytest.raises(KubegenError, match="another CA"):
            examine()
        etcd.terminate()
        etcd.wait()
