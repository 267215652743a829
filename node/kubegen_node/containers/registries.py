"""Write the registries' settings for containerd, the kubelet and k3s, with the host's credentials."""

import json
import shutil
from base64 import b64encode
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from kubegen_node import files

Json = dict[str, Any]


@dataclass(frozen=True)
class Settings:
    registries: Json
    folder: Path


def credentials(registries: Json) -> dict[str, str]:
    """Return each host's `user:password` in base64. A host without its file is pulled from anonymously."""
    found = {}
    for host, registry in registries.items():
        if file := registry["credentialsFile"]:
            try:
                found[host] = b64encode(Path(file).read_bytes().strip()).decode()
            except OSError as error:
                print(f"No credentials for {host}: {file}: {error.strerror}")
    return found


def ca_of(host: str, registries: Json, mirrored: Json) -> str | None:
    return registries.get(host, {}).get("ca") or mirrored["ca"] or None


def hosts_toml(host: str, registry: Json, registries: Json, auths: dict[str, str]) -> str:
    # For the ASCII that these strings hold, JSON's quoting is TOML's.
    lines = [f"ca = {json.dumps(registry['ca'])}"] if registry["ca"] else []
    if registry["mirrors"] and host in auths:
        lines += ["[header]", f'Authorization = "Basic {auths[host]}"']
    lines.append("[host]")  # containerd 1.7 ignores a file without this table
    for mirror in registry["mirrors"]:
        url, table = urlsplit(mirror), f"host.{json.dumps(mirror)}"
        lines += [f"[{table}]", 'capabilities = ["pull", "resolve"]']
        if url.path.startswith("/v2/"):
            lines.append("override_path = true")
        # With a CA, containerd would speak TLS to a plain mirror, and then pass it over.
        if url.scheme == "https" and (ca := ca_of(url.netloc, registries, registry)):
            lines.append(f"ca = {json.dumps(ca)}")
        # The kubelet knows only the credentials of the registry in the image's name.
        if url.netloc in auths:
            lines += [f"[{table}.header]", f'Authorization = "Basic {auths[url.netloc]}"']
    return "\n".join(lines) + "\n"


def k3s_registries(registries: Json, auths: dict[str, str]) -> Json:
    configs: Json = {host: {"auth": {"auth": auth}} for host, auth in auths.items()}
    for name, registry in registries.items():
        for host in sorted({name, *(urlsplit(mirror).netloc for mirror in registry["mirrors"])} - {"*"}):
            if ca := ca_of(host, registries, registry):
                configs.setdefault(host, {})["tls"] = {"ca_file": ca}
    return {
        "mirrors": {host: {"endpoint": r["mirrors"]} for host, r in registries.items()},
        "configs": configs,
    }


def inheriting(registries: Json) -> Json:
    """A runtime that finds a registry's own entry does not look at the one for all."""
    if not (every := registries.get("*")):
        return registries
    mirrors = {urlsplit(mirror).netloc for mirror in every["mirrors"]}
    plain: Json = {"mirrors": [], "ca": None, "credentialsFile": None}
    found = dict.fromkeys(mirrors, plain) | registries
    for host, own in found.items():
        if host in mirrors:
            found[host] = own | {"ca": own["ca"] or every["ca"]}
        elif not (own["mirrors"] or own["credentialsFile"]):
            found[host] = own | {"mirrors": every["mirrors"]}
    return found


def main(settings: Settings) -> None:
    registries, folder = inheriting(settings.registries), settings.folder
    folders = {"_default" if host == "*" else host: registry for host, registry in registries.items()}
    auths = credentials(registries)
    # containerd would offer what the kubelet gives it to the mirrors too. A header goes to one host.
    docker = {
        "https://index.docker.io/v1/" if host == "docker.io" else host: {"auth": auth}
        for host, auth in auths.items()
        if not registries[host]["mirrors"]
    }
    wanted = {
        f"hosts/{host}/hosts.toml": hosts_toml(host, r, registries, auths) for host, r in folders.items()
    }
    wanted[".docker/config.json"] = json.dumps({"auths": docker})
    wanted["k3s.json"] = json.dumps(k3s_registries(registries, auths))
    for name, text in wanted.items():
        files.replace(folder / name, text)
    for stale in (folder / "hosts").iterdir():
        if stale.name not in folders:
            shutil.rmtree(stale)
