"""Convert another tool's snapshot on a scratch etcd, so that a failure changes nothing."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kubegen import distributions
from kubegen.errors import KubegenError, Problem, followed_by
from kubegen.migrate.data import fit, folders, leftovers
from kubegen.migrate.data.objects import Objects
from kubegen.migrate.data.scratch import Scratch
from kubegen.migrate.keys import secrets_keys
from kubegen.operation import Operation, preflight
from kubegen.pki import encryption
from kubegen.pki.encryption import Mark
from kubegen.pki.store.authority import Authority
from kubegen.snapshots.contents import ROOT_CA, Contents, Snapshot, verify
from kubegen.ssh.host import Host

_OUR_RECORD = b"/registry/configmaps/kube-system/kubegen"
# These describe the old machines, and what ran on them. Controllers make their pods anew.
_MACHINE_RESOURCES = ("minions", "csinodes", "leases/kube-node-lease", "masterleases", "pods", "events")
_OF_THE_MACHINES = tuple(f"/registry/{resource}/" for resource in _MACHINE_RESOURCES)
# etcd knows these resources by another name.
_STORED_AS = {
    "controllers": "replicationcontrollers",
    "ingress": "ingresses",
    "services/endpoints": "endpoints",
    "services/specs": "services",
}


def is_foreign(contents: Contents, authority: Authority) -> bool:
    """Return whether a cluster has run, but has neither kubegen's record nor a Secret under our key."""
    if distributions.named(authority.distribution).own_keys_entry(authority.shared):
        return False
    is_ours = _OUR_RECORD in contents.marks or any(contents.generations(authority).values())
    return ROOT_CA in contents.marks and not is_ours


@dataclass(frozen=True)
class Conversion:
    contents: Contents
    old_keys: list[tuple[Mark, bytes]]

    @classmethod
    def prepare(
        cls, contents: Contents, authority: Authority, keys_file: Path | None, allow_plain: bool = False
    ) -> Self:
        """Check all that can be checked without a machine."""
        _require_our_ca(contents, authority)
        old_keys = secrets_keys.read(keys_file) if keys_file else []
        needed = Counter(filter(None, contents.marks.values()))
        missing = needed.keys() - {mark for mark, _ in old_keys}
        preflight.require(_lacking(mark, needed[mark], contents.file, keys_file) for mark in sorted(missing))
        if (others := sorted(_encrypted_resources(contents) - {"secrets"})) and not allow_plain:
            message = f"the old cluster encrypts {', '.join(others)} too"
            remedy = "Move what is secret in them into Secrets first, or accept this with --allow-plain."
            raise KubegenError(f"{message}, and kubegen would store those in plain", remedy, contents.file)
        return cls(contents, [(mark, key) for mark, key in old_keys if mark in needed])

    def run(self, operation: Operation, host: Host, target: Path) -> Snapshot:
        """Write our snapshot to `target`, and log how it differs."""
        cluster, authority, log = operation.cluster, operation.keyring.authority, operation.log
        others = sorted(_encrypted_resources(self.contents) - {"secrets"})
        log(f"This snapshot is of another tool's cluster. Converting a copy of it on {host.name}.")
        with Scratch.holding(self.contents.file, host) as scratch:
            self._rewrite(scratch, authority, ["secrets", *others])
            objects = Objects.read(scratch)
            preflight.require(fit.obstacles(cluster, objects), folders.check_host_paths(operation, objects))
            replaced = list(leftovers.find(cluster, objects))
            copies = list(leftovers.backup_config_maps(replaced))
            for copy in copies:
                scratch.create(copy)
            scratch.delete([item for _, items in replaced for item in items])
            scratch.stop_serving()
            scratch.erase(_OF_THE_MACHINES)
            scratch.save(target)

        converted = Contents.read(target)
        _require_our_ca(converted, authority)  # The ConfigMap may have been ciphertext.
        if left := _encrypted_resources(converted) - {"secrets"}:
            remedy = "Have the old cluster store them in plain, and take a new snapshot."
            raise KubegenError(f"some {min(left)} are still under the old cluster's key", remedy)
        verified = verify(converted, authority)
        for line in leftovers.summary(objects, replaced, copies):
            log(line)
        for warning in fit.warnings(cluster, objects):
            log(str(warning))
        return verified

    def _rewrite(self, scratch: Scratch, authority: Authority, resources: Iterable[str]) -> None:
        """Rewrite with an API server that reads whatever the old cluster wrote, and writes as ours does."""
        old = [encryption.provider(mark.provider, {mark.key: key}) for mark, key in self.old_keys]
        providers = {"secrets": [authority.secrets_provider, *old, encryption.PLAIN]}
        providers |= {"*.*": [encryption.PLAIN, *old]} if old else {}
        remedy = "Check that --encryption gives the keys that the old cluster used." if old else ""
        with followed_by("the snapshot could not be converted, and nothing was changed", remedy):
            scratch.serve(encryption.configuration(providers))
            for resource in resources:
                scratch.rewrite(resource)


def _require_our_ca(contents: Contents, authority: Authority) -> None:
    if contents.has_another_ca(authority):
        remedy = "To move that cluster in, start with `kubegen keys import FOLDER`."
        raise KubegenError("it is of another cluster, which has another CA", remedy, contents.file)


def _lacking(mark: Mark, count: int, file: Path, keys_file: Path | None) -> Problem:
    message = f"{count} of its objects are encrypted with {mark}"
    if mark.provider not in secrets_keys.PROVIDERS:
        remedy = "kubegen cannot ask a key service. Have the old cluster rewrite them under a key in a file."
        return Problem(message, remedy, file)
    if keys_file:
        return Problem(f"{message}, which {keys_file} lacks", f"Give another. {secrets_keys.WHERE}", file)
    return Problem(message, f"Add --encryption FILE. {secrets_keys.WHERE}", file)


def _encrypted_resources(contents: Contents) -> set[str]:
    keys = (key.decode(errors="replace") for key, mark in contents.marks.items() if mark)
    return {_resource(key) for key in keys if not key.startswith(_OF_THE_MACHINES)}


def _resource(key: str) -> str:
    """Return kubectl's name for it. Only custom resources and their definitions are stored by group."""
    first, second, *_ = *key.removeprefix("/registry/").split("/"), ""
    if "." in first:
        return f"{second}.{first}"
    return _STORED_AS.get(f"{first}/{second}") or _STORED_AS.get(first, first)
