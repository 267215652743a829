"""Add a kubeconfig to the user's files, which it reads as kubectl reads those in $KUBECONFIG.

The first file that has a name decides what it means, so an entry is changed where it stands. A new entry
and the current context go to the first file that exists.
"""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, Self

import yaml
from cryptography import x509

from kubegen.errors import KubegenError, Problem
from kubegen.inventory.types.freeform import Json
from kubegen.pki import certificates
from kubegen.support import files, ownership, yaml_text

_LISTS = ("clusters", "users", "contexts")
_TOP = {"preferences", *_LISTS, "current-context"}
_LOGIN_FLAGS = ("--oidc-issuer-url=", "--oidc-client-id=", "--certificate-authority-data=")
_SECRET_FLAG = "--oidc-client-secret"


@dataclass
class File:
    path: Path
    before: str
    text: str

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            text = (files.read(path) or b"").decode()
            config = yaml_text.load(text) or {}
            known = not config or config.get("kind") == "Config" or not _TOP.isdisjoint(config)
            lists = [entries for kind in _LISTS if (entries := config.get(kind, "")) != ""]
            are_lists = all(isinstance(entries, list) for entries in lists)
            if known and are_lists and all(isinstance(item, dict) for entries in lists for item in entries):
                return cls(path, text, text)
        except UnicodeDecodeError:
            raise KubegenError("this is not UTF-8 text", "Save it as UTF-8, or use --output.", path) from None
        except (yaml.YAMLError, AttributeError):
            pass
        raise KubegenError("this is not a kubeconfig", "Fix it, or use --output.", path)

    def get(self, key: str) -> Any:
        return (yaml_text.load(self.text) or {}).get(key)

    def assign(self, keys: yaml_text.Keys, value: object) -> None:
        if not yaml_text.load(self.text) and "{" not in self.text:
            self.text = f"{self.text.rstrip()}\napiVersion: v1\nkind: Config\n".lstrip()
        try:
            self.text = yaml_text.assign(self.text, keys, value)
        except ValueError as error:
            remedy = "Write its aliases out and remove any repeated key, or use --output."
            raise KubegenError(str(error), remedy, self.path) from None


@dataclass(frozen=True)
class _Entry:
    file: File
    keys: yaml_text.Keys
    fields: Json

    def update(self, fields: Json, *inside: str) -> None:
        present = reduce(getitem, inside, self.fields)
        for key, value in fields.items():
            # kubectl refuses a file's name beside its data.
            if key.endswith("-data") and present.get(named := key.removesuffix("-data")):
                self.file.assign((*self.keys, *inside, named), "")
            if present.get(key) != value:
                self.file.assign((*self.keys, *inside, key), value)

    def certificate(self, key: str) -> x509.Certificate | None:
        try:
            if data := self.fields.get(f"{key}-data"):
                return x509.load_pem_x509_certificate(base64.b64decode(data))
            return x509.load_pem_x509_certificate((self.file.path.parent / self.fields[key]).read_bytes())
        except (KeyError, OSError, TypeError, ValueError):
            return None


@dataclass
class Merge:
    """A merge works on the texts in memory. `cas` are all that this cluster has ever had."""

    files: Sequence[File]
    cas: Sequence[x509.Certificate]
    force: bool = False
    warnings: list[Problem] = field(default_factory=list)

    @classmethod
    def into(cls, paths: Sequence[Path], cas: Sequence[x509.Certificate], *, force: bool = False) -> Self:
        usable = [path for path in paths if not ownership.is_stream(path)] or paths
        distinct = {path.resolve(): path for path in reversed(usable)}.values()
        for path in distinct:
            ownership.require_file(path)
        return cls([File.read(path) for path in usable if path in distinct], cas, force)

    @property
    def first(self) -> File:
        return next((file for file in self.files if file.path.exists()), self.files[0])

    @property
    def changed(self) -> list[File]:
        return [file for file in self.files if file.text != file.before]

    def add(self, kubeconfig: Json, last_server: str | None = None) -> None:
        """Add the entries. A server other than kubegen's `last_server` is the user's choice, and stays."""
        (cluster,), (user,), (context,) = (kubeconfig[key] for key in _LISTS)
        known = self._is_our_cluster(cluster["name"])
        if existing := self._claim("cluster", cluster, known, ", with another CA"):
            fields, server = dict(cluster["cluster"]), existing.fields.get("server")
            if server not in (None, last_server, fields["server"]) and not self.force:
                message = f"the server stays {server}, though the inventory gives {fields.pop('server')}"
                warning = Problem(message, "--force replaces it.", existing.file.path, warning=True)
                self.warnings.append(warning)
            existing.update(fields)
        if existing := self._claim("user", user, self._is_our_user(user, known)):
            if "exec" in user["user"]:
                arguments = _merge_arguments(user["user"]["exec"], existing.fields["exec"])
                existing.update({"args": arguments}, "exec")
            else:
                existing.update(user["user"])
        existing = self._find("context", context["name"])
        is_ours = bool(existing and self._is_our_cluster(existing.fields.get("cluster")))
        self._claim("context", context, is_ours)
        if self.first.get("current-context") != context["name"]:
            self.first.assign(("current-context",), context["name"])

    def write(self) -> bool:
        """Write the files. If one has changed since it was read, return False: the merge must be redone."""
        for file in self.changed:
            files.make_folder((path := file.path.resolve()).parent, private=True)
            with files.locked(path.parent):
                if (files.read(path) or b"") != file.before.encode():
                    return False
                files.write(path.parent, {path.name: file.text.encode()}, private=True)
        return True

    def _claim(self, kind: str, entry: Json, is_ours: bool, reason: str = "") -> _Entry | None:
        """Return our earlier entry of that name. Without one, put `entry` in."""
        if (existing := self._find(kind, entry["name"])) is None:
            if present := self.first.get(f"{kind}s"):
                self.first.assign((f"{kind}s", len(present)), entry)
            else:
                self.first.assign((f"{kind}s",), [entry])
        elif is_ours:
            return existing
        elif self.force:
            existing.file.assign(existing.keys, entry[kind])
        else:
            message = f"it has another {kind} named {entry['name']}{reason}"
            raise KubegenError(message, "Rename that entry, or replace it with --force.", existing.file.path)
        return None

    def _find(self, kind: str, name: object) -> _Entry | None:
        for file in self.files:
            for index, entry in enumerate(file.get(f"{kind}s") or ()):
                if entry.get("name") == name:
                    fields = entry.get(kind)
                    return _Entry(file, (f"{kind}s", index, kind), fields if isinstance(fields, dict) else {})
        return None

    def _is_our_cluster(self, name: object) -> bool:
        existing = self._find("cluster", name)
        ca = existing and existing.certificate("certificate-authority")
        return bool(ca and ca.public_key() in [trusted.public_key() for trusted in self.cas])

    def _is_our_user(self, user: Json, cluster_is_known: bool) -> bool:
        if (existing := self._find("user", user["name"])) is None:
            return False
        if "exec" in user["user"]:
            ours, theirs = user["user"]["exec"]["args"], existing.fields.get("exec")
            words = theirs.get("args", ()) if isinstance(theirs, dict) else ()
            return "get-token" in words and (cluster_is_known or set(ours) <= set(words))
        leaf = existing.certificate("client-certificate")
        return bool(leaf and any(certificates.is_signed(leaf, by=ca) for ca in self.cas))


def _merge_arguments(ours: Json, theirs: Json) -> list[str]:
    """Merge kubelogin's flags. The user's own stay, and so does a client secret unless there is a new one."""
    words, replaced = list(theirs["args"]), list(_LOGIN_FLAGS)
    if any(word.startswith(_SECRET_FLAG) for word in ours["args"]):
        replaced.append(_SECRET_FLAG)
        words = [word for before, word in zip(["", *words], words, strict=False) if before != _SECRET_FLAG]
    kept = [word for word in words if word in ours["args"] or not word.startswith(tuple(replaced))]
    return kept + [word for word in ours["args"] if word.startswith("--") and word not in kept]
