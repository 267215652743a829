"""Files over HTTP, and among them container images as a registry serves them."""

import base64
import functools
import hashlib
import io
import json
import platform
import tarfile
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path

MANIFEST = "application/vnd.oci.image.manifest.v1+json"


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class Image:
    layers: list[bytes]
    config: dict


def layer(files: dict[str, Path | Link | str], mode: int = 0o755) -> bytes:
    """Each is a copy of a file, a link, or a text."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, source in files.items():
            entry = tarfile.TarInfo(name)
            entry.mode = mode
            if isinstance(source, Link):
                entry.type, entry.linkname = tarfile.SYMTYPE, source.target
                tar.addfile(entry)
            else:
                content = source.read_bytes() if isinstance(source, Path) else source.encode()
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def registry(images: dict[str, Image], credentials: str | None = None) -> type[BaseHTTPRequestHandler]:
    """A handler for these images, each by its `name:tag`."""
    files = {}
    for reference, image in images.items():
        name, tag = reference.split(":")
        settings = {
            "os": "linux",
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "config": image.config,
            "rootfs": {"type": "layers", "diff_ids": list(map(_digest, image.layers))},
        }
        config = json.dumps(settings).encode()
        parts = {
            "config": _descriptor("config.v1+json", config),
            "layers": [_descriptor("layer.v1.tar", each) for each in image.layers],
        }
        manifest = json.dumps({"schemaVersion": 2, "mediaType": MANIFEST, **parts}).encode()
        files |= {f"/v2/{name}/manifests/{each}": (MANIFEST, manifest) for each in (tag, _digest(manifest))}
        for blob in (config, *image.layers):
            files[f"/v2/{name}/blobs/{_digest(blob)}"] = "application/octet-stream", blob
    return serving(files, credentials)


def serving(files, credentials=None):
    """A handler for `{path: (type, body)}`, which notes in `seen` the paths that it has served."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            expected = credentials and f"Basic {base64.b64encode(credentials.encode()).decode()}"
            allowed = not expected or self.headers["Authorization"] == expected
            kind, body = files[path] if allowed and path in files else ("text/plain", b"")
            self.send_response(200 if body else 404 if allowed else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="lab"')
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Docker-Content-Digest", _digest(body))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)
                Handler.seen += [path] * bool(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    Handler.seen = []
    return Handler


@functools.cache
def _digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def _descriptor(kind: str, blob: bytes) -> dict:
    return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": _digest(blob), "size": len(blob)}
