"""Tell what a removed node was given, and how long that stays good."""

from collections.abc import Iterator

from cryptography import x509

from kubegen.pki.store.directory import Store
from kubegen_node.keys import epoch


def held(store: Store, name: str) -> dict[str, bytes]:
    paths = sorted(store.paths(f"hosts/{name}") or store.paths(f"retired/{name}"))
    return {path.split("/", 2)[2]: store.read(path) or b"" for path in paths}


def still_valid(held: dict[str, bytes]) -> Iterator[str]:
    yield "Nothing can revoke its keys. Whoever has a copy can go on using:"
    for path, content in held.items():
        stem = path.removesuffix("-key.pem").removesuffix(".pem")
        is_public = b"PUBLIC KEY" in content or b"CERTIFICATE" in held.get(f"{stem}.pem", b"")
        if content.startswith(b"-----BEGIN CERTIFICATE"):
            certificate = x509.load_pem_x509_certificate(content)
            if f"{stem}-key.pem" in held:
                subject, end = certificate.subject.rfc4514_string(), certificate.not_valid_after_utc
                yield f"  {stem}: {subject}, until {end:%Y-%m-%d}"
        elif path != epoch.FILE and not is_public:
            yield f"  {path}: for as long as the cluster accepts it"
