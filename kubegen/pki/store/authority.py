"""A cluster cannot live without its authority: its CAs, the service-account key and the Secrets key."""

import base64
import hashlib
import json
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Self, TypeVar

from cryptography import x509

from kubegen.inventory.sections.spec import Keys, Spec
from kubegen.inventory.types.freeform import Json
from kubegen.pki import catalogue, certificates, encryption, generations
from kubegen.pki.catalogue import SECRETS, SERVICE_ACCOUNT, WIREGUARD, Catalogue
from kubegen.pki.certificates import Key, Pair
from kubegen.pki.generations import Generations

T = TypeVar("T")

_SECRET_BYTES = 32
_SUFFIXES = {SERVICE_ACCOUNT: "-key.pem", SECRETS: ".key", WIREGUARD: ".key"}


def path_of(key: str, generation: int, suffix: str | None = None) -> str:
    """Return a key's path. The first generation is at the top, and each later one in a numbered folder."""
    suffix = suffix or _SUFFIXES.get(key, ".password" if key.endswith("-token") else ".pem")
    return f"{f'{generation}/' if generation > 1 else ''}{key}{suffix}"


def key_name(secrets_key: bytes) -> str:
    """Return the name that stands before each ciphertext in etcd, and so tells which key a snapshot needs."""
    return f"key-{hashlib.sha256(secrets_key).hexdigest()[:16]}"


@dataclass(frozen=True)
class Authority:
    """This holds the files of the store's authority/. Reading a missing or damaged one raises ValueError."""

    files: Mapping[str, bytes]
    distribution: str

    @classmethod
    def create(cls, spec: Spec, now: datetime, given: Mapping[str, bytes] | None = None) -> Self:
        empty, given = cls({}, spec.distribution), given or {}
        missing = (key for key in empty.keys if path_of(key, 1) not in given)
        return empty._with(given)._with(empty._make_keys(missing, 1, spec.keys, now))

    @property
    def catalogue(self) -> Catalogue:
        return catalogue.of(self.distribution)

    @property
    def keys(self) -> tuple[str, ...]:
        return self.catalogue.keys

    @property
    def rotatable(self) -> tuple[str, ...]:
        """Return `keys`, and WireGuard's seed once made. No data depend on it, so the lock leaves it out."""
        return (*self.keys, WIREGUARD) if self._generations_of(WIREGUARD) else self.keys

    def verify(self) -> None:
        """Read all that is in use, so that any damage shows."""
        _ = self.cas, self.epoch, self.shared, self.wireguard_seeds

    @cached_property
    def wireguard_seeds(self) -> dict[int, bytes]:
        """Return the seeds by interface, the one in use first. Generations take the two in turn."""
        known = self._generations_of(WIREGUARD)
        accepted = self.generations.accepted(WIREGUARD) if known else ()
        seeds = {generation: self._secret(WIREGUARD, generation) for generation in accepted}
        return {known.index(generation) % 2: seed for generation, seed in seeds.items()}

    def with_wireguard(self, keys: Keys, now: datetime) -> Self:
        made = self._make_keys([WIREGUARD], self.generations.of(WIREGUARD), keys, now)
        return self if self.wireguard_seeds else self._with(made)

    @cached_property
    def generations(self) -> Generations:
        if generations.FILE not in self.files and self.newest == 1:
            return Generations()
        return self._read(Generations.model_validate_json, generations.FILE)

    @cached_property
    def newest(self) -> int:
        return max((int(top) for path in self.files if (top := path.partition("/")[0]).isdigit()), default=1)

    @cached_property
    def cas(self) -> dict[str, Pair]:
        """Return the CAs that sign new certificates."""
        stems = {name: path_of(name, self.generations.of(name))[:-4] for name in self.catalogue.cas}
        return {name: self._read(_load_ca, f"{stem}.pem", f"{stem}-key.pem") for name, stem in stems.items()}

    def trusted(self, ca: str) -> list[x509.Certificate]:
        return [self._certificate(ca, generation) for generation in self.generations.accepted(ca)]

    def ever_trusted(self, ca: str) -> list[x509.Certificate]:
        return [self._certificate(ca, generation) for generation in self._generations_of(ca)]

    def secrets_keys(self) -> dict[str, int]:
        """Return the generation of each Secrets key that there has ever been, by its name in etcd."""
        return {key_name(self._secret(SECRETS, number)): number for number in self._generations_of(SECRETS)}

    def signing_key(self, generation: int) -> Key:
        return self._read(certificates.load_key, path_of(SERVICE_ACCOUNT, generation))

    def fingerprints(self) -> dict[str, str]:
        return {key: self._fingerprint(key, self.generations.of(key)) for key in self.keys}

    def has(self, key: str, fingerprint: str) -> bool:
        """Look for the key in every generation, since a rotation changes the store before the lock."""
        return any(self._fingerprint(key, number) == fingerprint for number in self._generations_of(key))

    @cached_property
    def epoch(self) -> tuple[int, str]:
        """Return the epoch's number, and a digest that tells apart two checkouts with that number."""
        state = self.generations
        accepted = [[self._fingerprint(key, number) for number in state.accepted(key)] for key in self.keys]
        return state.epoch, hashlib.sha256(json.dumps(accepted).encode()).hexdigest()[:16]

    @cached_property
    def bridge(self) -> bytes:
        """Return each Kubernetes CA, signed by the one before, for pods that read the CA long ago."""
        paths = (path_of("kubernetes-ca", number, "-bridge.pem") for number in range(self.newest, 1, -1))
        return b"".join(self.files.get(path, b"") for path in paths)

    @property
    def has_bridge(self) -> bool:
        return path_of("kubernetes-ca", self.generations.of("kubernetes-ca"), "-bridge.pem") in self.files

    @cached_property
    def shared(self) -> dict[str, bytes]:
        """Return everything that the catalogue may copy to a node."""
        state = self.generations
        signing_key = self.files[path_of(SERVICE_ACCOUNT, state.of(SERVICE_ACCOUNT))]
        result = {catalogue.SERVICE_ACCOUNT_KEY: signing_key}
        for name, ca in self.cas.items():
            accepted = sorted(state.accepted(name))  # so that a change of which one signs restarts nothing
            result[f"{name}.pem"] = b"".join(self.files[path_of(name, number)] for number in accepted)
            result |= {f"{name}-signer.pem": ca.pem, f"{name}-key.pem": certificates.key_pem(ca.key)}
        ca_hash = hashlib.sha256(result["kubernetes-ca.pem"]).hexdigest()
        for name, form in self.catalogue.tokens.items():
            result[name] = f"{form.format(ca=ca_hash, secret=self._secret(name, 1).hex())}\n".encode()
        if SECRETS not in self.keys:
            return result
        signing_keys = map(self.signing_key, sorted(state.accepted(SERVICE_ACCOUNT)))
        return result | {
            catalogue.SERVICE_ACCOUNT_PUBLIC_KEY: b"".join(map(certificates.public_pem, signing_keys)),
            catalogue.ENCRYPTION: encryption.configuration({"secrets": [self.secrets_provider]}),
        }

    @property
    def secrets_provider(self) -> Json:
        """Return the provider for Secrets. Its first key encrypts, and all decrypt."""
        keys = (self._secret(SECRETS, generation) for generation in self.generations.accepted(SECRETS))
        return encryption.provider("secretbox", {key_name(key): key for key in keys})

    def extended(self, keys: Keys, now: datetime) -> Self:
        """Give new dates to each CA that expires, or is not valid yet. All that it signed stays valid."""
        renewed = {}
        for name, ca in self.cas.items():
            generation, early = self.generations.of(name), ca.validity.start > now
            if early or certificates.expiring(ca.certificate, now):
                new = certificates.reissue_ca(ca, now, now + timedelta(days=keys.ca_days))
                renewed[path_of(name, generation)] = new.pem
                if early and (bridge := path_of(name, generation, "-bridge.pem")) in self.files:
                    before = self._generations_of(name)[self._generations_of(name).index(generation) - 1]
                    old = self._read(_load_ca, path_of(name, before), path_of(name, before, "-key.pem"))
                    renewed[bridge] = certificates.bridge(new, old, now)
        return self._with(renewed)

    def begin_rotation(self, chosen: Iterable[str], keys: Keys, now: datetime) -> Self:
        new = dict.fromkeys(chosen, self.newest + 1)
        made = self._with(self._make_keys(new, self.newest + 1, keys, now))
        return made.at(self.generations.begin_rotation(new, self.catalogue.cas))

    def at(self, state: Generations) -> Self:
        return self._with({generations.FILE: state.dump()})

    def _with(self, files: Mapping[str, bytes] | Iterable[tuple[str, bytes]]) -> Self:
        return replace(self, files={**self.files, **dict(files)})

    def _make_keys(
        self, chosen: Iterable[str], generation: int, keys: Keys, now: datetime
    ) -> Iterator[tuple[str, bytes]]:
        for key in chosen:
            path = path_of(key, generation)
            if key == SERVICE_ACCOUNT:
                algorithm = self.catalogue.service_account_algorithm or keys.algorithm
                yield path, certificates.key_pem(certificates.new_key(algorithm))
            elif key not in self.catalogue.cas:
                yield path, base64.b64encode(secrets.token_bytes(_SECRET_BYTES)) + b"\n"
            else:
                name, lifetime = self.catalogue.cas[key], timedelta(days=keys.ca_days)
                ca = certificates.issue_ca(name, certificates.new_key(keys.algorithm), now, lifetime)
                yield from ca.files(path[:-4]).items()
                if key == "kubernetes-ca" and self._can_bridge(key):
                    yield path_of(key, generation, "-bridge.pem"), certificates.bridge(ca, self.cas[key], now)

    def _can_bridge(self, ca: str) -> bool:
        """The CA cannot sign its successor if its key is lost, or if it was imported for leaves only."""
        return path_of(ca, self.generations.of(ca), "-key.pem") in self.files and self.cas[ca].may_sign_cas

    def _generations_of(self, key: str) -> list[int]:
        return [number for number in range(1, self.newest + 1) if path_of(key, number) in self.files]

    def _certificate(self, ca: str, generation: int) -> x509.Certificate:
        return self._read(x509.load_pem_x509_certificate, path_of(ca, generation))

    def _secret(self, key: str, generation: int) -> bytes:
        return self._read(_load_secret, path_of(key, generation))

    def _fingerprint(self, key: str, generation: int) -> str:
        if key in self.catalogue.cas:
            return certificates.fingerprint(self._certificate(key, generation))
        if key == SERVICE_ACCOUNT:
            return certificates.fingerprint(self.signing_key(generation))
        return f"sha256:{hashlib.sha256(self._secret(key, generation)).hexdigest()}"

    def _read(self, parse: Callable[..., T], *paths: str) -> T:
        if absent := [path for path in paths if path not in self.files]:
            raise ValueError(f"{absent[0]} is missing")
        try:
            return parse(*(self.files[path] for path in paths))
        except ValueError:
            raise ValueError(f"{' or '.join(paths)} is damaged") from None


def _load_ca(certificate: bytes, key: bytes) -> Pair:
    ca = Pair.load(certificate, key)
    if not certificates.is_signed(ca.certificate, by=ca.certificate):
        raise ValueError("its signature is wrong")
    return ca


def _load_secret(content: bytes) -> bytes:
    if len(secret := base64.b64decode(content.strip(), validate=True)) != _SECRET_BYTES:
        raise ValueError("its length is wrong")
    return secret


@dataclass
class ImportedKeys:
    """This holds another cluster's keys, from which a new store starts."""

    files: dict[str, bytes] = field(default_factory=dict)  # by their names in the store's authority/
    fingerprints: dict[str, str] = field(default_factory=dict)

    def is_in(self, authority: Authority) -> bool:
        return all(authority.has(name, fingerprint) for name, fingerprint in self.fingerprints.items())
