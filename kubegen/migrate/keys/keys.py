"""Check another cluster's CAs and service-account key, and start a key store from them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from kubegen.errors import KubegenError, Problem
from kubegen.migrate.keys import places
from kubegen.migrate.keys.places import Pem, SourceKey
from kubegen.pki import certificates
from kubegen.pki.catalogue import SERVICE_ACCOUNT, UPSTREAM
from kubegen.pki.certificates import Key, Pair
from kubegen.pki.store.authority import ImportedKeys, path_of
from kubegen.project import Project, job
from kubegen.project.result import Progress, RenderOptions, RenderResult

NAMES = (*UPSTREAM.cas, SERVICE_ACCOUNT)
# Old kubeconfigs and tokens depend on these. The other CAs' leaves are all made anew.
_NEEDED = ("kubernetes-ca", SERVICE_ACCOUNT)
_SAME_PLACE = "Take both files from the same control plane."
_PUBLIC_KEY = re.compile(rb"(?s)-----BEGIN (?:RSA )?PUBLIC KEY-----.*?-----END (?:RSA )?PUBLIC KEY-----")


@dataclass
class Imported(ImportedKeys):
    origins: dict[str, Pem] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)

    def warn(self, where: Pem, message: str, remedy: str) -> None:
        self.warnings.append(Problem(message, remedy, where.file, where.line, warning=True))


def import_and_render(
    project: Project,
    sources: Iterable[Path],
    cas: Mapping[str, tuple[Path, Path]],
    service_account_key: Path | None,
    *,
    new_cluster: bool = False,
    progress: Progress = iter,
) -> tuple[Imported, RenderResult]:
    """Render with the keys in `sources`. The files in `cas` and `service_account_key` win over those."""
    named = [SourceKey(name, *map(Pem.read, files)) for name, files in cas.items()]
    if service_account_key:
        named.append(SourceKey(SERVICE_ACCOUNT, None, Pem.read(service_account_key)))
    imported = check(places.search(sources, named), datetime.now(UTC))
    for key in imported.origins.values():
        project.refuse_inside(key.file, "the key")
    return imported, job.render(project, RenderOptions(new_cluster=new_cluster, imported=imported), progress)


def check(keys: Mapping[str, SourceKey], now: datetime) -> Imported:
    """Return the keys as the files of an authority, or raise all that is wrong with them."""
    result = Imported()
    problems: list[Problem] = []
    for name in NAMES:
        try:
            if name in keys:
                _add_key(result, keys[name], now)
            elif name in _NEEDED:
                raise KubegenError(f"no {name} key was found", f"Name it with {places.option(name)}.")
        except KubegenError as error:
            problems += error.problems
    if problems:
        raise KubegenError.of(problems)
    return result


def _add_key(result: Imported, source: SourceKey, now: datetime) -> None:
    name = source.name
    if not source.private and name in _NEEDED:
        remedy = "Copy it from a control plane, as root. kubegen signs with it, so it cannot do without."
        raise source.place.error(f"the private key of this {name} is missing", remedy)
    if not source.private:
        remedy = "That does no harm: old kubeconfigs and tokens do not depend on it."
        result.warn(source.place, f"this {name} has no private key, so a new CA is made", remedy)
        return

    key = _load_private_key(source.private)
    if name == SERVICE_ACCOUNT:
        _check_public_keys(result, source, key)
        result.files[path_of(name, 1)] = certificates.key_pem(key)
    else:
        result.files |= _load_ca(result, source, key, now).files(name).items()
    fingerprint = certificates.fingerprint(key)
    for other, known in result.fingerprints.items():
        if known == fingerprint and name != SERVICE_ACCOUNT:
            message = f"{name} and {other} are one CA, so a kubelet's certificate could pass for another's"
            raise source.place.error(message, f"Leave {name} out, and kubegen makes a new one.")
    result.fingerprints[name], result.origins[name] = fingerprint, source.private


def _load_private_key(pem: Pem) -> Key:
    try:
        key = serialization.load_pem_private_key(pem.content, None)
    except TypeError:
        remedy = "Give a copy without: `openssl pkey -in FILE`."
        raise pem.error("this key has a passphrase", remedy) from None
    except (ValueError, UnsupportedAlgorithm):
        raise pem.error("this is not a private key in PEM form", "Copy the file again, unchanged.") from None
    if not isinstance(key, Key):
        raise pem.error("this is neither an RSA nor an ECDSA key", "kubegen can use no other kind.")
    return key


def _check_public_keys(result: Imported, source: SourceKey, key: Key) -> None:
    """Match the key to the public file. The old API server accepted tokens of every key in that file."""
    if not source.public:
        return
    try:
        accepted = list(map(serialization.load_pem_public_key, _PUBLIC_KEY.findall(source.public.content)))
    except (ValueError, UnsupportedAlgorithm):
        accepted = []
    if key.public_key() not in accepted:
        raise source.public.error("the private key does not match this public key", _SAME_PLACE)
    if any(public != key.public_key() for public in accepted):
        remedy = "Replace the tokens that those have signed."
        result.warn(source.public, "this file holds older keys too, which are not imported", remedy)


def _load_ca(result: Imported, source: SourceKey, key: Key, now: datetime) -> Pair:
    if not source.public:
        raise source.place.error(f"the certificate of this {source.name} is missing", _SAME_PLACE)
    try:
        with certificates.allow_any_serial():
            listed = x509.load_pem_x509_certificates(source.public.content)
            own = [Pair(entry, key) for entry in listed if entry.public_key() == key.public_key()]
            ca = max(own, key=lambda pair: pair.expires, default=None)
            faults = list(_faults(ca, now)) if ca else []
            is_strict = ca and _is_strict(ca.certificate)
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion, x509.DuplicateExtension):
        remedy = "Copy the file again, unchanged."
        raise source.public.error("this is not a certificate in PEM form", remedy) from None
    if not ca:
        raise source.public.error("the private key does not match this certificate", _SAME_PLACE)
    if faults:
        message, remedy = faults[0]
        if source.name not in _NEEDED:
            remedy = f"Leave {source.name} out, and kubegen makes a new one."
        raise source.public.error(message, remedy)
    if len(own) < len(listed):
        remedy = "Certificates that those have signed stop working."
        result.warn(source.public, "this file holds other CAs too, which are not imported", remedy)
    return ca if is_strict else certificates.reissue_ca(ca, now, ca.expires)


def _faults(ca: Pair, now: datetime) -> Iterator[tuple[str, str]]:
    extensions, (start, end) = certificates.extensions_of(ca.certificate), ca.validity
    constraints, usage = extensions.get(x509.BasicConstraints), extensions.get(x509.KeyUsage)
    if not (constraints and constraints.ca) or (usage and not usage.key_cert_sign):
        yield "this certificate is not a CA's", "Give the CA that signed the API server's certificate."
    remedy = "kubegen renews and rotates its CAs, so each must be self-signed. Rotate the old cluster to one."
    if ca.certificate.issuer != ca.subject:
        yield f"this is an intermediate CA, signed by {ca.certificate.issuer.rfc4514_string()}", remedy
    elif not certificates.is_signed(ca.certificate, by=ca.certificate):
        yield "this CA's signature is not its own, or is of a kind that is no longer safe", remedy
    if x509.NameConstraints in extensions:
        yield "this CA is limited to some names", "Rotate the old cluster to a CA without name constraints."
    if end <= now:
        yield f"this CA expired on {end:%Y-%m-%d}", "Renew it in the old cluster first."
    if start > now:
        yield f"this CA is not valid until {start:%Y-%m-%d %H:%M} UTC", "Check this machine's clock."


def _is_strict(certificate: x509.Certificate) -> bool:
    """Tell whether programs that insist on RFC 5280, as Python does, accept it. Older kubeadms' CAs fail."""
    critical = {type(extension.value): extension.critical for extension in certificate.extensions}
    complete = {x509.KeyUsage, x509.SubjectKeyIdentifier} <= critical.keys()
    return certificate.serial_number > 0 and complete and critical[x509.BasicConstraints]
