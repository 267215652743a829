"""Read the files that an inventory names, so that everything after it needs no I/O."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from kubegen.errors import KubegenError
from kubegen.inventory import secrets
from kubegen.inventory.encrypted import Ciphertext, Content, Part, Use
from kubegen.inventory.reader import document, manifest_files
from kubegen.inventory.reader.document import Tree
from kubegen.inventory.reader.limits import BYTES_PER_VALUE
from kubegen.inventory.reader.source import KeyPath, Source
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.types.freeform import Json, nix_safe, resolve
from kubegen.inventory.types.values import Invalid, recipient, secret_file, shown, text
from kubegen.support.files import with_unix_line_ends

_LOOKS_LIKE_A_KEY = r"^\s*(age1\w{20}|(ssh|ecdsa|sk)-\S+\s|AAAA)|AGE-SECRET-KEY|PRIVATE KEY"
_CERTIFICATE = r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----"
_IF_EMPTY = "That would delete the objects that it had. Restore them, or remove it altogether."


@dataclass(frozen=True)
class Attachments:
    audit_policy: Json | None
    manifests: Mapping[str, list[Json]]
    host_manifests: Mapping[str, str]
    """These files are on the control planes. The keys are the manifests' names."""
    certificates: Mapping[str, str]
    """This has the PEM text of each CA file, by its path as written."""
    chart_digests: Mapping[str, str]
    upload_recipients: tuple[str, ...]
    """Snapshots are encrypted to these public keys."""
    encrypted: tuple[Use, ...]
    decrypted_paths: Mapping[str, str]

    def on_node(self, written: str | None) -> str | None:
        """Return where a node has this secret file: at an absolute path, or among its keys."""
        return self.decrypted_paths.get(written or "", written)


def read(spec: Spec, source: Source) -> Attachments:
    reader = _Reader(source)
    manifests, host_manifests, certificates, digests, policy = {}, {}, {}, {}, None
    if (written := spec.api_server.audit_policy) is not None:
        with reader.at("apiServer", "auditPolicy"):
            policy = _policy(reader.documents(written) if isinstance(written, str) else [written])
    for name, manifest in spec.manifests.items():
        with reader.at("manifests", name):
            if isinstance(manifest, dict) and manifest.keys() == {"hostFile"}:
                if (file := secret_file(text(manifest["hostFile"]))).startswith("/"):
                    host_manifests[name] = file
                else:
                    reader.secret(file, "objects", "control-plane")
            elif manifest is not None:
                manifests[name] = list(reader.objects(manifest))
    for written, use in reader.uses:
        host_manifests[f"{use.at[1]} ({written})"] = use.ciphertext.path
    for key, named, holds, needed_by in _secret_files(spec):
        if named and not named.startswith("/"):
            with reader.at(*key):
                reader.secret(named, holds, needed_by)
    cas = {("registries", host, "ca"): registry.ca for host, registry in spec.registries.items()}
    cas["apiServer", "oidc", "ca"] = spec.api_server.oidc.ca if spec.api_server.oidc else None
    cas |= {("charts", name, "ca"): chart.ca for name, chart in spec.charts.items()}
    cas |= {("addons", name, "ca"): preset.ca for name, preset in spec.addons.presets().items()}
    for at, path in cas.items():
        if path:
            with reader.at(*at):
                if path not in certificates:
                    certificates[path] = _certificates(read_limited(source.beside(path)))
                reader.count(len(certificates[path]) // BYTES_PER_VALUE)
    chart_digest = cache(_chart_digest)
    for name, chart in spec.charts.items():
        if chart.path:
            with reader.at("charts", name, "path"):
                digests[name] = chart_digest(source.beside(chart.path))
    upload, recipients = spec.etcd.snapshots.upload, tuple[str, ...]()
    for index, entry in enumerate(upload.recipients or spec.keys.recipients if upload else ()):
        with reader.at("etcd", "snapshots", "upload", "recipients", index):
            recipients += tuple(_recipients(entry, source))
    uses = tuple(use for _, use in reader.uses)
    paths = {written: use.ciphertext.path for written, use in reader.uses}
    return Attachments(policy, manifests, host_manifests, certificates, digests, recipients, uses, paths)


def _secret_files(spec: Spec) -> Iterator[tuple[KeyPath, str | None, Content, Part]]:
    presets = {name: preset for name, preset in spec.addons.presets().items() if preset.is_on(spec)}
    for section, releases in (("charts", spec.charts), ("addons", presets)):
        for name, release in releases.items():
            yield (section, name, "valuesFile"), release.values_file, "values", "control-plane"
            yield (section, name, "credentialsFile"), release.credentials_file, "login", "control-plane"
    for host, registry in spec.registries.items():
        yield ("registries", host, "credentialsFile"), registry.credentials_file, "login", "kubelet"
    if spec.tailscale:
        yield ("tailscale", "authKeyFile"), spec.tailscale.auth_key_file, "key", "all"
    if upload := spec.etcd.snapshots.upload:
        yield ("etcd", "snapshots", "upload", "configFile"), upload.config_file, "text", "etcd"


def is_usable(plain: bytes, *, as_objects: bool) -> bool:
    """Return whether a decrypted file holds objects, or else values. A reason could quote a secret."""
    try:
        trees, problems = document.read(plain, Path())
        documents = resolve(trees, as_kubectl=True)
        if problems or not as_objects:
            return not problems and [type(tree) for tree in documents] == [dict]
        return bool(list(_Reader(Source(Path(), document.Map())).objects(documents, nested=True)))
    except (Invalid, KubegenError):
        return False


def read_limited(file: Path) -> bytes:
    """Read at most one byte more than the limit, so that a huge file is refused without being read."""
    with file.open("rb") as stream:
        return stream.read(document.MAX_BYTES + 1)


class _Reader:
    def __init__(self, source: Source):
        self.source = source
        self._parsed: dict[Path | str, tuple[list[Any], int]] = {}
        self._safe: set[int] = set()
        self._objects: list[Json] = []  # This keeps alive what `_safe` knows by its id.
        self._key: KeyPath = ()
        self._ciphertext = cache(self._read_ciphertext)
        self.uses: list[tuple[str, Use]] = []
        """Each use of an encrypted file comes with its path as written."""

    @contextmanager
    def at(self, *path: str | int) -> Iterator[None]:
        """Report what goes wrong in the block as a problem of that key."""
        self._key = path
        try:
            yield
        except OSError as error:
            message = f"cannot read {error.filename}: {error.strerror}"
            self.source.error(path, message, "Paths are relative to the inventory.")
        except Invalid as error:
            self.source.error(path, str(error), error.remedy)
            self.source.drop(path)
        except KubegenError as error:
            self.source.problems += error.problems
        if self.source.budget.spent:
            self.source.finish()

    def documents(self, written: str) -> list[Any]:
        return self._once(self.source.beside(written).resolve(), lambda: self._file(written))

    def _once(self, origin: Path | str, parse: Callable[[], list[Tree]]) -> list[Any]:
        """Parse a file or text only once, but count its values each time that it is named."""
        if origin in self._parsed:
            self.count(self._parsed[origin][1])
        else:
            before = self.source.budget.values
            self._parsed[origin] = resolve(parse(), as_kubectl=True), self.source.budget.values - before
        return self._parsed[origin][0]

    def _file(self, written: str) -> list[Tree]:
        data = read_limited(file := self.source.beside(written))
        self.count(len(data) // BYTES_PER_VALUE)
        trees, problems = document.read(data, file, self.source.budget)
        self.source.problems += [*problems, *secrets.find_in_objects(trees, file)]
        return trees

    def secret(self, written: str, holds: Content, needed_by: Part) -> None:
        if not (ciphertext := self._ciphertext(written)):
            remedy = "Encrypt it with sops or age. For a file on the hosts, give its absolute path."
            raise Invalid(f"{written} is not encrypted", remedy)
        self.uses.append((written, Use(self._key, ciphertext, holds, needed_by)))

    def _read_ciphertext(self, written: str) -> Ciphertext | None:
        file = self.source.beside(written)
        ciphertext = Ciphertext.of(file, read_limited(file))
        if ciphertext and ciphertext.format in ("yaml", "json"):  # sops may encrypt only a part of these.
            trees, _ = document.read(ciphertext.content, file, self.source.budget)
            self.source.problems += secrets.find_unencrypted(trees, file)
        return ciphertext

    def count(self, values: int) -> None:
        self.source.budget.values += values
        if self.source.budget.spent:
            raise Invalid(*document.TOO_MANY)

    def objects(self, manifest: object, *, nested: bool = False) -> Iterator[Json]:
        if isinstance(manifest, str) and not nested:
            if not ("\n" in manifest or ": " in manifest):
                yield from self._from_files(manifest)
                return
            manifest, nested = self._once(manifest, partial(self._inline, manifest)), True
            if not any(manifest):
                raise Invalid("this text holds no object", _IF_EMPTY)
        kind = str(manifest.get("kind")) if isinstance(manifest, dict) else ""
        if isinstance(manifest, dict) and (kind == "List" or (kind.endswith("List") and "items" in manifest)):
            manifest, nested = _unpacked(manifest), True
        if isinstance(manifest, list):
            for item in manifest:
                yield from self.objects(item, nested=nested)
        elif manifest is not None:
            self._objects.append(item := _object(manifest))
            nix_safe(item, seen=self._safe)
            yield item

    def _from_files(self, written: str) -> Iterator[Json]:
        for file in manifest_files.named_by(written, self.source):
            if self._ciphertext(file):
                self.secret(file, "objects", "control-plane")
                continue
            try:
                if not any(documents := self.documents(file)):
                    raise Invalid("the file holds no object", _IF_EMPTY)
                yield from self.objects(documents, nested=True)
            except Invalid as error:
                raise error if file == written else Invalid(f"{file}: {error}", error.remedy) from None

    def _inline(self, yaml: str) -> list[Tree]:
        try:
            trees, problems = document.read(yaml.encode(), Path(), self.source.budget)
        except KubegenError as error:
            trees, problems = [], list(error.problems)
        for problem in [*problems, *secrets.find_in_objects(trees, Path())]:
            raise Invalid(f"on line {problem.line} of this text: {problem.message}", problem.remedy)
        return trees


def _unpacked(item: Json) -> Any:
    """Return a list's items, with their kind. Those of a SecretList, say, need not repeat it."""
    kind, items = item["kind"].removesuffix("List"), item.get("items")
    if not (kind and isinstance(items, list)):
        return items
    implied = {"apiVersion": item.get("apiVersion"), "kind": kind}
    return [implied | inner if isinstance(inner, dict) else inner for inner in items]


def _object(item: object) -> Json:
    match item:
        case {"apiVersion": str(), "kind": str(), "metadata": {"name": str()}} if isinstance(item, dict):
            return item
    message = f"{shown(item) if isinstance(item, str | dict) else item} is not a Kubernetes object"
    raise Invalid(message, "Each needs `apiVersion`, `kind` and `metadata.name`, as text.")


def _policy(documents: list[Any]) -> Json:
    match documents:
        case [{"rules": [_, *_]} as policy]:
            nix_safe(policy)
            return dict(policy)
    raise Invalid("this is not one audit Policy with rules", "Give it a list under `rules`.")


def _certificates(content: bytes) -> str:
    if b"PRIVATE KEY" in content:
        raise Invalid("the file holds a private key", "Give the CA's certificate alone.")
    if not (certificates := re.findall(_CERTIFICATE, content.decode(errors="replace").replace("\r", ""))):
        raise Invalid("the file holds no certificate", "Give it in PEM form.")
    return "\n".join(certificates) + "\n"


def _recipients(written: str, source: Source) -> list[str]:
    """Read one key, or those in a file. No message repeats what may be a private key."""
    if re.search(_LOOKS_LIKE_A_KEY, written):
        return [recipient(written)]
    try:
        content = read_limited(source.beside(written)).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Invalid(f"{written} is not UTF-8 text", "Save it as UTF-8.") from None
    if "PRIVATE KEY" in content or "AGE-SECRET-KEY" in content:
        raise Invalid(f"{written} holds a private key", "Give the public key.")
    lines = [line for line in map(str.strip, content.splitlines()) if line and not line.startswith("#")]
    if not lines:
        raise Invalid(f"{written} holds no key", "Give it one public key on each line.")
    try:
        return list(map(recipient, lines))
    except Invalid as error:
        raise Invalid(f"{written} has a line that is no public key for age", error.remedy) from None


def _chart_digest(chart: Path) -> str:
    """Hash a chart's files, so that the lock notices a change to them alone."""
    if chart.is_dir() and not (chart / "Chart.yaml").is_file():
        raise Invalid(f"{chart} has no Chart.yaml", "Give a chart's folder, or its .tgz.")
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, chart.rglob("*"))) if chart.is_dir() else [chart]:
        content = with_unix_line_ends(file.read_bytes())  # Every clone must come to the same lock.
        digest.update(bytes(file.relative_to(chart)) + hashlib.sha256(content).digest())
    return digest.hexdigest()[:16]
