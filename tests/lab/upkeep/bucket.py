"""A real S3 server in a lab's outside."""

import json
import subprocess

from tests.lab.lab import Lab
from tests.lab.network import OUTSIDE
from tests.lab.waiting import eventually
from tests.toolbox.sources import RCLONE, SEAWEEDFS

LOGIN = {"accessKey": "lab-access-key", "secretKey": "lab-secret-of-the-bucket"}
OWNER = {name: value.replace("lab-", "own-") for name, value in LOGIN.items()}
CONFIG = f"""[backups]
type = s3
provider = SeaweedFS
endpoint = http://{OUTSIDE[4]}:8333
access_key_id = {LOGIN["accessKey"]}
secret_access_key = {LOGIN["secretKey"]}
"""


class Bucket:
    """`backups:prod`. The members' login may not create buckets. The server ends with the lab."""

    def __init__(self, lab: Lab):
        self._lab, folder = lab, lab.folder / "s3"
        folder.mkdir()
        self._config = folder / "rclone.conf"
        self._config.write_text(CONFIG.replace("lab-", "own-"))
        member = {"name": "member", "credentials": [LOGIN], "actions": ["Read", "Write", "List"]}
        owner = {"name": "owner", "credentials": [OWNER], "actions": ["Admin", *member["actions"]]}
        (folder / "s3.json").write_text(json.dumps({"identities": [member, owner]}))
        flags = [f"-dir={folder}", f"-ip={OUTSIDE[4]}", "-s3", f"-s3.config={folder}/s3.json"]
        flags += ["-master.volumeSizeLimitMB=200", "-volume.max=30", "-volume.minFreeSpace=0"]
        weed = SEAWEEDFS.require() / "bin/weed"
        self.server = lab.spawn(weed, "server", *flags, cwd=folder, stderr=subprocess.DEVNULL)
        eventually(lambda: self.rclone("touch", "backups:prod/ready"), "the S3 server", interval=2)

    def rclone(self, *words):
        command = (RCLONE.require() / "bin/rclone", f"--config={self._config}", "--low-level-retries=1")
        return self._lab.run(*command, *words, env={"PATH": "/usr/bin:/bin:/usr/sbin:/sbin"})

    def names(self) -> list[str]:
        return sorted(self.rclone("lsf", "backups:prod/etcd").stdout.split())
