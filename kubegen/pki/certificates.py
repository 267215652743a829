"""Make keys and certificates, and tell how a stored certificate differs from the wanted one."""

import hashlib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from kubegen.pki.catalogue import Leaf, Usage
from kubegen.support.tables import DEFAULTS
from kubegen_node.keys.certificates import is_expiring

Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
Extensions = tuple[x509.Extension[x509.ExtensionType], ...]

# A node whose clock is behind must still accept a certificate that was made a moment ago.
BACKDATE = timedelta(hours=1)
# Kubernetes allows a common name beyond X.520's 64 bytes, and `system:node:<name>` may be longer.
_LONG_NAME = "Attribute's length must be"

_CURVES = {"ecdsa-p256": ec.SECP256R1, "ecdsa-p384": ec.SECP384R1}
_USAGES = {"server": ExtendedKeyUsageOID.SERVER_AUTH, "client": ExtendedKeyUsageOID.CLIENT_AUTH}


def new_key(algorithm: str) -> Key:
    if algorithm in _CURVES:
        return ec.generate_private_key(_CURVES[algorithm]())
    return rsa.generate_private_key(65537, int(algorithm.removeprefix("rsa-")))


def load_key(pem: bytes) -> Key:
    """Load an unencrypted ECDSA or RSA key, and raise ValueError for anything else."""
    try:
        # These keys are our own, and are matched against a certificate or the lock.
        key = serialization.load_pem_private_key(pem, None, unsafe_skip_rsa_key_validation=True)
    except (TypeError, UnsupportedAlgorithm) as error:
        raise ValueError(str(error)) from None
    if not isinstance(key, Key):
        raise ValueError("neither an ECDSA nor an RSA key")
    return key


def key_pem(key: Key) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())


def public_pem(key: Key) -> bytes:
    return key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)


def fingerprint(key: Key | x509.Certificate) -> str:
    """Return the hash of the public key, which stays the same when a CA's certificate is extended."""
    public = key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return f"sha256:{hashlib.sha256(public).hexdigest()}"


class Validity(NamedTuple):
    start: datetime
    end: datetime


def expiring(certificate: x509.Certificate, now: datetime) -> bool:
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return is_expiring(start, end, now, DEFAULTS["expiryDays"])


@dataclass(frozen=True)
class Pair:
    certificate: x509.Certificate
    key: Key

    @classmethod
    def load(cls, certificate: bytes, key: bytes) -> Self:
        """Load both, and raise ValueError unless they can be read and belong together."""
        try:
            pair = cls(x509.load_pem_x509_certificate(certificate), load_key(key))
            matches = pair.certificate.public_key() == pair.key.public_key()
        except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
            raise ValueError("the certificate or its key cannot be read") from None
        if not matches:
            raise ValueError("the key does not match the certificate")
        return pair

    @cached_property
    def pem(self) -> bytes:
        return self.certificate.public_bytes(Encoding.PEM)

    @cached_property
    def subject(self) -> x509.Name:
        return self.certificate.subject

    @cached_property
    def validity(self) -> Validity:
        return Validity(self.certificate.not_valid_before_utc, self.certificate.not_valid_after_utc)

    @property
    def expires(self) -> datetime:
        return self.validity.end

    @cached_property
    def key_id(self) -> x509.AuthorityKeyIdentifier:
        """Prefer the stated identifier, since programs derive it differently and OpenSSL compares it."""
        stated = extensions_of(self.certificate).get(x509.SubjectKeyIdentifier)
        own = stated or x509.SubjectKeyIdentifier.from_public_key(self.key.public_key())
        return x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(own)

    @property
    def may_sign_cas(self) -> bool:
        constraints = extensions_of(self.certificate).get(x509.BasicConstraints)
        return not (constraints and constraints.path_length == 0)

    def files(self, path: str) -> dict[str, bytes]:
        return {f"{path}-key.pem": key_pem(self.key), f"{path}.pem": self.pem}


def extensions_of(certificate: x509.Certificate) -> dict[type, Any]:
    return {type(extension.value): extension.value for extension in certificate.extensions}


def is_signed(certificate: x509.Certificate, by: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(by)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def issue_ca(common_name: str, key: Key, now: datetime, lifetime: timedelta) -> Pair:
    subject = _subject(common_name, ())
    key_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    builder = _builder(subject, subject, key, now, now + lifetime, _ca_extensions(key, key_id))
    return Pair(builder.sign(key, hashes.SHA256()), key)


def reissue_ca(ca: Pair, now: datetime, end: datetime) -> Pair:
    """Give the CA new dates. Its name, key and key id stay, so either certificate verifies any leaf."""
    return Pair(_ca_builder(ca, ca.subject, now, end).sign(ca.key, hashes.SHA256()), ca.key)


def bridge(new: Pair, old: Pair, now: datetime) -> bytes:
    """Return the new CA as the old one's intermediate, for clients that know only the old one."""
    builder = _ca_builder(new, old.subject, now, new.expires).add_extension(old.key_id, critical=False)
    return builder.sign(old.key, hashes.SHA256()).public_bytes(Encoding.PEM)


def issue(leaf: Leaf, ca: Pair, algorithm: str, now: datetime, lifetime: timedelta) -> Pair:
    """Make a new key and its certificate, which does not outlive the CA."""
    key = new_key(algorithm)
    subject = _subject(leaf.common_name, leaf.groups)
    common = _leaf_extensions(leaf.usages, isinstance(key, rsa.RSAPrivateKey), ca.key_id)
    builder = _builder(subject, ca.subject, key, now, min(now + lifetime, ca.expires), common)
    if leaf.names:
        names = sorted(leaf.names, key=lambda name: (not isinstance(name, str), str(name)))
        general = [x509.DNSName(name) if isinstance(name, str) else x509.IPAddress(name) for name in names]
        builder = builder.add_extension(x509.SubjectAlternativeName(general), critical=False)
    return Pair(builder.sign(ca.key, hashes.SHA256()), key)


def difference(stored: Pair, leaf: Leaf, cas: Iterable[x509.Certificate], algorithm: str) -> str | None:
    certificate = stored.certificate
    if not any(is_signed(certificate, by=ca) for ca in cas):
        return f"it is not signed by the current {leaf.ca}"
    with _without_warning(_LONG_NAME):
        if certificate.subject != _subject(leaf.common_name, leaf.groups):
            return "its subject differs"
    extensions = extensions_of(certificate)
    if set(extensions.get(x509.ExtendedKeyUsage, ())) != {_USAGES[usage] for usage in leaf.usages}:
        return "its usages differ"
    names = {name.value for name in extensions.get(x509.SubjectAlternativeName, ())}
    if names != leaf.names:
        changes = (("gains", leaf.names - names), ("loses", names - leaf.names))
        return "it " + " and ".join(f"{verb} {', '.join(sorted(map(str, s)))}" for verb, s in changes if s)
    family = "rsa-" if isinstance(stored.key, rsa.RSAPrivateKey) else "ecdsa-p"
    kind = f"{family}{stored.key.key_size}"
    return None if kind == algorithm else f"its key is {kind}, not {algorithm}"


def allow_any_serial() -> AbstractContextManager[None]:
    """Allow the serial number 0, which RFC 5280 forbids and older versions of kubeadm gave to every CA."""
    return _without_warning("Parsed a (negative )?serial number")


@contextmanager
def _without_warning(pattern: str) -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", pattern)
        yield


@lru_cache(maxsize=16)
def _leaf_extensions(usages: tuple[Usage, ...], is_rsa: bool, ca: x509.AuthorityKeyIdentifier) -> Extensions:
    critical = (x509.BasicConstraints(ca=False, path_length=None), _key_usage(is_rsa=is_rsa, ca=False))
    return _extensions(critical, x509.ExtendedKeyUsage([_USAGES[usage] for usage in usages]), ca)


def _ca_extensions(key: Key, key_id: x509.SubjectKeyIdentifier) -> Extensions:
    usage = _key_usage(is_rsa=isinstance(key, rsa.RSAPrivateKey), ca=True)
    return _extensions((x509.BasicConstraints(ca=True, path_length=None), usage), key_id)


def _extensions(critical: tuple[x509.ExtensionType, ...], *others: x509.ExtensionType) -> Extensions:
    return tuple(x509.Extension(value.oid, value in critical, value) for value in (*critical, *others))


@lru_cache(maxsize=16)
def _subject(common_name: str, groups: tuple[str, ...]) -> x509.Name:
    attributes = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    with _without_warning(_LONG_NAME) if len(common_name.encode()) > 64 else nullcontext():
        return x509.Name([*attributes, x509.NameAttribute(NameOID.COMMON_NAME, common_name, _validate=False)])


def _builder(
    subject: x509.Name, issuer: x509.Name, key: Key, now: datetime, end: datetime, extensions: Extensions
) -> x509.CertificateBuilder:
    start, end = (moment.replace(tzinfo=None) for moment in (now - BACKDATE, end))
    serial = x509.random_serial_number()
    return x509.CertificateBuilder(issuer, subject, key.public_key(), serial, start, end, list(extensions))


def _ca_builder(ca: Pair, issuer: x509.Name, now: datetime, end: datetime) -> x509.CertificateBuilder:
    key_id = x509.SubjectKeyIdentifier(ca.key_id.key_identifier or b"")
    return _builder(ca.subject, issuer, ca.key, now, end, _ca_extensions(ca.key, key_id))


def _key_usage(*, is_rsa: bool, ca: bool) -> x509.KeyUsage:
    unused = ("content_commitment", "data_encipherment", "key_agreement", "encipher_only", "decipher_only")
    usages = {"digital_signature": True, "key_encipherment": is_rsa, "key_cert_sign": ca, "crl_sign": ca}
    return x509.KeyUsage(**usages, **dict.fromkeys(unused, False))
