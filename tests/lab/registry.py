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
    return serving(image_files(images), credentials)


def image_files(images: dict[str, Image]) -> dict:
    files = {}
    for reference, image in images.items():
        name, tag = reference.split(":")
        settings = {
            "os": "linux",
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "config": image.config,
            "rootfs": {"type": "layers", "diff_ids": list(map(_digest, image.layers))},
        }
        layers = [("oci.image.layer.v1.tar", each) for each in image.layers]
        files |= _artifact(name, tag, ("oci.image.config.v1+json", json.dumps(settings).encode()), *layers)
    return files


def chart_files(name: str, archive: bytes, described: dict) -> dict:
    """A Helm chart as an OCI registry has it."""
    config = "cncf.helm.config.v1+json", json.dumps(described).encode()
    files = _artifact(name, described["version"], config, ("cncf.helm.chart.content.v1.tar+gzip", archive))
    return files | {"/v2/": ("application/json", b"{}")}


def _artifact(name: str, tag: str, *blobs: tuple[str, bytes]) -> dict:
    """Each blob comes with its type. The first is the configuration."""
    config, *layers = (_descriptor(*each) for each in blobs)
    parts = {"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers}
    manifest = json.dumps(parts).encode()
    files = {f"/v2/{name}/manifests/{each}": (MANIFEST, manifest) for each in (tag, _digest(manifest))}
    return files | {
        f"/v2/{name}/blobs/{_digest(blob)}": ("application/octet-stream", blob) for _, blob in blobs
    }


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
    return {"mediaType": f"application/vnd.{kind}", "digest": _digest(blob), "size": len(blob)}
