"""Issue each certificate that is missing, unlike the catalogue's, or past half its life."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

from kubegen.cluster import Cluster, Node
from kubegen.errors import KubegenError, Problem
from kubegen.inventory import encrypted
from kubegen.pki import catalogue, certificates, decrypted, deliveries, ledger, tokens, wireguard
from kubegen.pki.catalogue import Leaf
from kubegen.pki.certificates import Pair
from kubegen.pki.ledger import Ledger
from kubegen.pki.store.authority import Authority
from kubegen.pki.store.directory import Store, nodes_in
from kubegen_node.keys.epoch import FILE as EPOCH_FILE
from kubegen_node.keys.epoch import Epoch


@dataclass(frozen=True)
class Finding:
    node: str
    leaf: Leaf
    expires: datetime | None
    fault: str | None  # why it is due to be issued, if it is

    @property
    def path(self) -> str:
        return f"hosts/{self.node}/{self.leaf.path}"


@dataclass(frozen=True)
class Keyring:
    """A keyring is a cluster with its opened key store."""

    cluster: Cluster
    store: Store
    authority: Authority
    now: datetime

    @property
    def how_to_extend(self) -> str:
        return self.cluster.distribution.if_ca_expires

    def inspect(self, nodes: Iterable[Node] | None = None) -> Iterator[Finding]:
        for node in self.cluster.nodes if nodes is None else nodes:
            for leaf in catalogue.leaves(self.cluster, node):
                yield self._examine(node.name, leaf)

    def issue(self, leaf: Leaf, lifetime: timedelta | None = None) -> Pair:
        keys, ca = self.cluster.spec.keys, self.authority.cas[leaf.ca]
        if ca.expires <= self.now:
            raise KubegenError(f"{leaf.ca} expired on {ca.expires:%Y-%m-%d}", self.how_to_extend)
        return certificates.issue(leaf, ca, keys.algorithm, self.now, lifetime or timedelta(keys.leaf_days))

    def check_ca_start(self, ca: str) -> Problem | None:
        """Return a problem if this CA was made, or extended, under a clock that was ahead."""
        if (start := self.authority.cas[ca].validity.start) <= self.now:
            return None
        remedy = f"If this clock is right: {self.cluster.distribution.if_ca_is_early}"
        return Problem(f"{ca} is not valid until {start:%Y-%m-%d %H:%M} UTC", remedy)

    def update(self, due: Iterable[Finding], *, first: bool = False) -> list[str]:
        """Issue `due`, bring each node's folder to exactly what the catalogue lists, and return what retires.

        With `first`, no render has finished yet, so no node can have been given what is there.
        """
        if (refreshed := tokens.refreshed(self._tokens, self.cluster, self.now)) != self._tokens:
            self.store.write({tokens.FILE: tokens.dump(refreshed)})
            self._tokens.clear()
            self._tokens.update(refreshed)
        contents, reissued = self.stale_copies(), set()
        for finding in due:
            contents |= self._issue_files(finding)
            reissued.add(finding.node)
        if self._ledger.changed:
            # It goes before the leaves: once they are all in place, no render would come back to write it.
            contents = {ledger.FILE: self._ledger.dump(self.now)} | contents
        names = {node.name for node in self.cluster.nodes}
        present = self.store.paths()
        if not first:
            deliveries.assume_delivered(self.store, nodes_in(present) & reissued)
        wanted = {f"hosts/{node.name}/{path}" for node in self.cluster.nodes for path in self._paths(node)}
        unwanted = present - wanted
        touched = names & nodes_in([*contents, *unwanted])
        # The epochs go first, so that no changed set can be left with its old revision.
        stamps = {f"hosts/{name}/{EPOCH_FILE}": self.epoch(name, next_revision=True) for name in touched}
        epochs = {path: stamp.dump() for path, stamp in stamps.items()}
        self.store.write(epochs | contents | epochs)
        # git has what a node had before.
        of_listed = (path for path in unwanted if path.split("/")[1] in names)
        replaced = {path for path in of_listed if f"/{encrypted.FOLDER}/" in path}
        self.store.remove(replaced)
        self.store.retire_files(retired := sorted(unwanted - replaced))
        self.store.make_private()
        return retired

    def epoch(self, node: str, *, next_revision: bool = False) -> Epoch:
        contents = (self.store.read(f"{folder}/{node}/{EPOCH_FILE}") for folder in ("hosts", "retired"))
        stored = Epoch.parse(next(filter(None, contents), None))
        revision = stored.revision if stored else 0
        if next_revision:
            revision = max(revision + 1, int(self.now.timestamp() * 1000))
        return Epoch(self._cluster_id, *self.authority.epoch, revision)

    @cached_property
    def _cluster_id(self) -> str:
        owner = self.store.owner()
        assert owner
        return owner.id

    def renew(self, progress: Callable[[list[Finding]], Iterable[Finding]] = iter) -> tuple[list[str], int]:
        """Reissue every leaf, extending the CAs that need it. Return those CAs and the number of leaves."""
        if (authority := self.authority).generations.step:
            raise KubegenError("a rotation is under way", "Finish it first, with `kubegen keys rotate`.")
        if self.cluster.distribution.extends_cas:
            authority = authority.extended(self.cluster.spec.keys, self.now)
        extended = [name for name, ca in authority.cas.items() if ca.pem != self.authority.cas[name].pem]
        renewed = replace(self, authority=authority)
        with self.store.batch():
            self.store.keep(authority, self.authority)
            findings = list(renewed.inspect())
            renewed.update(progress(findings))
        return extended, len(findings)

    def reread(self) -> "Keyring":
        return replace(self, authority=Authority(self.store.authority_files(), self.authority.distribution))

    def stale_copies(self) -> dict[str, bytes]:
        copies = self._copies(self.cluster.nodes)
        in_store = ((f"hosts/{node.name}/{path}", content) for node, path, content in copies)
        return {path: content for path, content in in_store if self.store.read(path) != content}

    def node_files(self, node: Node) -> dict[str, bytes]:
        """Return what the node receives, laid out as under its `keyDir`. Refuse a set that would not work."""
        for finding in self.inspect([node]):
            if early := self.check_ca_start(finding.leaf.ca):
                raise KubegenError.of([early])
            if finding.expires is None or finding.expires <= self.now:
                message = f"{finding.path}.pem cannot be used: {finding.fault}"
                raise KubegenError(message, "Run `kubegen render`.")
        return self.stored_files(node)

    def stored_files(self, node: Node) -> dict[str, bytes]:
        """Return what the node receives, whatever the certificates' dates."""
        copies = {path: content for _, path, content in self._copies([node])}
        contents = {
            path: copies.get(path) or self.store.read(f"hosts/{node.name}/{path}") or b""
            for path in sorted(self._paths(node))
        }
        if absent := [path for path, content in contents.items() if not content]:
            raise KubegenError(f"{node.name}'s {absent[0]} has not been made yet", "Run `kubegen render`.")
        return contents

    def _issue_files(self, finding: Finding) -> dict[str, bytes]:
        leaf = finding.leaf
        pair = self.issue(leaf)
        certificate, key = pair.pem, certificates.key_pem(pair.key)
        if leaf.ca == "kubernetes-ca" and "server" in leaf.usages:
            certificate += self.authority.bridge
        self._ledger.enter(leaf, self.authority.cas[leaf.ca], certificate, key, pair.validity)
        return {f"{finding.path}-key.pem": key, f"{finding.path}.pem": certificate}

    def _copies(self, nodes: Iterable[Node]) -> Iterator[tuple[Node, str, bytes]]:
        """Yield the nodes' files that are not leaves. Each follows from something else in the store."""
        bootstrap = self._tokens if self.cluster.spec.keys.kubelets == "bootstrap" else {}
        for node in nodes:
            yield node, EPOCH_FILE, self.epoch(node.name).dump()
            for path, name in catalogue.shared_files(self.cluster, node):
                yield node, path, self.authority.shared[name]
            for path in decrypted.paths(self.cluster, node):
                if content := self.store.read(path):
                    yield node, path, content
            if node.name in bootstrap:
                yield node, tokens.NODE_FILE, str(bootstrap[node.name]).encode()
            if bootstrap and node.is_control_plane:
                yield node, tokens.CONTROL_PLANE_FILE, tokens.manifest(bootstrap)
            if self.cluster.spec.runs_wireguard and node.runs_kubelet:
                yield node, wireguard.KEYS_FILE, wireguard.own_keys(self.authority.wireguard_seeds, node.name)
                yield node, wireguard.PEERS_FILE, self._wireguard_peers[node.follows]

    @cached_property
    def _wireguard_peers(self) -> dict[bool, bytes]:
        """Return the public keys by whether their node follows. One that does learns the workers' later."""
        groups = {True: self.cluster.control_planes, False: self.cluster.nodes}
        names = {follows: [n.name for n in nodes if n.runs_kubelet] for follows, nodes in groups.items()}
        return {
            follows: wireguard.public_keys(self.authority.wireguard_seeds, names[follows])
            for follows in names
        }

    @cached_property
    def _tokens(self) -> dict[str, tokens.Token]:
        return tokens.load(self.store.read(tokens.FILE))

    def _paths(self, node: Node) -> list[str]:
        return [EPOCH_FILE, *catalogue.paths(self.cluster, node), *decrypted.paths(self.cluster, node)]

    def _examine(self, node: str, leaf: Leaf) -> Finding:
        ca, path = self.authority.cas[leaf.ca], Finding(node, leaf, None, None).path
        # Until every node trusts a new CA, the leaves of the old one must stay.
        keep_old = self.authority.generations.step == "trust"
        certificate, key = self.store.read(f"{path}.pem"), self.store.read(f"{path}-key.pem")
        if certificate is None or key is None:
            return Finding(node, leaf, None, "it is missing" if certificate is None else "its key is missing")
        try:
            if not (validity := self._ledger.look_up(leaf, ca, certificate, key)):
                signers = self.authority.trusted(leaf.ca) if keep_old else [ca.certificate]
                pair = Pair.load(certificate, key)
                if fault := certificates.difference(pair, leaf, signers, self.cluster.spec.keys.algorithm):
                    return Finding(node, leaf, None, fault)
                validity = pair.validity
        except ValueError as error:
            return Finding(node, leaf, None, str(error))
        start, end = validity
        if start > self.now:
            return Finding(node, leaf, None, "it is not valid yet")
        if end <= self.now:
            return Finding(node, leaf, end, f"it expired on {end:%Y-%m-%d}")
        is_half_over = end - self.now <= self.now - start
        due = is_half_over and end < ca.expires and not keep_old
        return Finding(node, leaf, end, f"it expires on {end:%Y-%m-%d}" if due else None)

    @cached_property
    def _ledger(self) -> Ledger:
        return Ledger(self.store.read(ledger.FILE), self.cluster.spec.keys.algorithm)
