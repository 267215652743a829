"""The key store holds the repository's encrypted files decrypted, and hands them to the nodes."""

import re
from collections.abc import Iterator

from kubegen import secrecy
from kubegen.cluster import Cluster, Node
from kubegen.errors import KubegenError
from kubegen.inventory import attachments
from kubegen.inventory.encrypted import FOLDER, Ciphertext, Content
from kubegen.pki.store import age
from kubegen.pki.store.directory import Store
from kubegen.support import process

_REMEDY = (
    "Name your identity in $KUBEGEN_IDENTITY, and have the file encrypted to its public key. "
    "`kubegen validate` and `kubegen render --no-keys` work without one."
)
_NO_KEY = 128  # sops' exit status
_WANTED: dict[Content, str] = {
    "objects": "Kubernetes objects in YAML, each with `apiVersion`, `kind` and `metadata.name`",
    "values": "a map of values in YAML",
    "login": "one line of the form user:password",
    "key": "the key alone",
    "text": "something",
}


def paths(cluster: Cluster, node: Node) -> list[str]:
    has = {"control-plane": node.is_control_plane, "kubelet": node.runs_kubelet, "etcd": node.runs_etcd}
    uses = cluster.inventory.attachments.encrypted
    return sorted({use.ciphertext.path for use in uses if has.get(use.needed_by, True)})


def read(cluster: Cluster, store: Store) -> dict[str, bytes]:
    """Return each file's content, checked. Decrypt only what the store lacks, and write nothing."""
    source, contents = cluster.inventory.source.fork(), dict[str, bytes]()
    for use in cluster.inventory.attachments.encrypted:
        file, path = use.ciphertext.file, use.ciphertext.path
        try:
            contents[path] = contents.get(path) or store.read(path) or _decrypt_text(use.ciphertext)
        except KubegenError as error:
            source.error(use.at, error.problems[0].message, error.problems[0].remedy)
            continue
        if not _holds(contents[path], use.holds):
            remedy = f"It must hold {_WANTED[use.holds]}."
            source.error(use.at, f"once decrypted, {file} cannot be used", remedy)
    source.finish()
    return contents


def keep(store: Store, contents: dict[str, bytes]) -> None:
    if new := {path: content for path, content in contents.items() if store.read(path) != content}:
        store.write(new)
    store.remove(store.paths(FOLDER) - contents.keys())


def decrypt(ciphertext: Ciphertext) -> bytes:
    if ciphertext.format == "age":
        return age.decrypt(ciphertext.content, str(ciphertext.file), _REMEDY)
    formats = (f"--{way}-type={ciphertext.format}" for way in ("input", "output"))
    command = ["sops", "--decrypt", *formats, "/dev/stdin"]
    reason = "none of your keys opens it"  # what sops says may quote the file
    for variables in _sops_identities():
        result = process.run(command, stdin=ciphertext.content, env=variables, check=False)
        if not result.returncode:
            return result.stdout
        if result.returncode != _NO_KEY:
            reason = "it was changed without sops"
    raise KubegenError(f"sops cannot decrypt {ciphertext.file}: {reason}", _REMEDY)


def _sops_identities() -> Iterator[dict[str, str]]:
    """Yield the variables of each try: sops takes one file of a kind. It also finds PGP or a KMS itself."""
    for identity in age.identities():
        is_ssh = identity.is_file() and secrecy.holds_pem_key(identity.read_bytes())
        yield {"SOPS_AGE_SSH_PRIVATE_KEY_FILE" if is_ssh else "SOPS_AGE_KEY_FILE": str(identity.absolute())}
    yield {}


def _decrypt_text(ciphertext: Ciphertext) -> bytes:
    """Decrypt, and drop a byte order mark, which would pass for part of the first key or of the login."""
    try:
        text = decrypt(ciphertext).decode("utf-8-sig")
    except UnicodeDecodeError:
        message = f"once decrypted, {ciphertext.file} is not UTF-8 text"
        raise KubegenError(message, "Save it as UTF-8, and encrypt it again.") from None
    return re.sub(r"\r\n?", "\n", text).encode()


def _holds(plain: bytes, wanted: Content) -> bool:
    if wanted in ("objects", "values"):
        return attachments.is_usable(plain, as_objects=wanted == "objects")
    pattern = {"login": rb"[^\s:]+:\S[^\n]*", "key": rb"\S+", "text": rb"(?s).+"}[wanted]
    return bool(re.fullmatch(pattern, plain.strip()))
