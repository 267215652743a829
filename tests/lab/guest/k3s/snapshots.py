"""`k3s etcd-snapshot save`, and the server's side of it."""

import time
import zipfile
from pathlib import Path

from common import DB, STATE, Client, fatal, log

_SHORT_FORMS = {"dir": "etcd-snapshot-dir", "snapshot-compress": "etcd-snapshot-compress", "s3": "etcd-s3"}


def ask(settings):
    for short, long in _SHORT_FORMS.items():
        if short in settings and long in settings:
            fatal(f"Cannot use two forms of the same flag: {short} {long}")
        settings.setdefault(long, settings.get(short))
    client = Client("https://127.0.0.1:6443", (STATE / "token").read_text().strip(), "server")
    status, answer = client.ask("/db/snapshot", settings, timeout=120)
    if status != 200:
        fatal("see server log for details")
    log(f"Snapshot {answer.decode()} saved.")


def save(server, asked):
    if not asked["etcd-snapshot-dir"]:
        (DB / "snapshots").mkdir(exist_ok=True)
    name = f"{asked.get('name', 'on-demand')}-{server.settings['node-name']}-{time.time():.0f}"
    file = Path(asked["etcd-snapshot-dir"] or DB / "snapshots", name)
    server.member.ctl("snapshot", "save", file, "--command-timeout=60s")
    if asked["etcd-snapshot-compress"]:
        with zipfile.ZipFile(f"{file}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(file, name)
        file.unlink()
    return name
