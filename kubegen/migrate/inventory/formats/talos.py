"""Read Talos' machine configuration, as patches give it."""

from dataclasses import dataclass, field
from ipaddress import ip_network
from pathlib import Path

from kubegen.errors import KubegenError
from kubegen.migrate.inventory import advice, nodes, programs, values
from kubegen.migrate.inventory.draft import Draft, Node, one_or_many, words
from kubegen.migrate.inventory.values import Keys, NotNeeded, Value, is_template

_ADMISSION = ("apiServer", "admission", "settings")
_POD_SECURITY = (*_ADMISSION, "PodSecurity")
_DELETES = ("$patch", "$$patch")
_OFFERED = "It stands as a comment under its node: take the # away to have kubegen install the machine."


def assume_defaults(draft: Draft) -> None:
    draft.assume("network.pods", "10.244.0.0/16")
    draft.assume("network.services", "10.96.0.0/12")
    draft.assume("apiServer.extraArgs.anonymous-auth", False)
    draft.assume("kubelet.settings.seccompDefault", True, draft.defaults)
    draft.assume((*_POD_SECURITY, "apiVersion"), "pod-security.admission.config.k8s.io/v1")
    draft.put((*_POD_SECURITY, "kind"), "PodSecurityConfiguration")
    for mode, level in (("enforce", "baseline"), ("audit", "restricted"), ("warn", "restricted")):
        draft.put((*_POD_SECURITY, "defaults", mode), level)
    draft.add((*_POD_SECURITY, "exemptions", "namespaces"), "kube-system")


def endpoint(draft: Draft, url: Value) -> None:
    """Carry over the endpoint. To Talos, its exact text is also the issuer of service accounts' tokens."""
    draft.carry("apiServer.endpoint", url)
    for flag in ("service-account-issuer", "api-audiences"):
        at = ("apiServer", "extraArgs", flag)
        if known := draft.get("apiServer.endpoint"):
            draft.put(at, known, comment="Talos', so that old tokens stay valid")
        else:
            draft.gap(at, "the old endpoint's URL, exactly as Talos had it")


@dataclass
class Patches:
    """This reads each patch once, however many nodes it is for."""

    draft: Draft
    files: dict[Path, list[Value]] = field(default_factory=dict)
    known: dict[Value, list[Value]] = field(default_factory=dict)

    def of(self, written: Value) -> list[Value]:
        if written not in self.known:
            try:
                self.known[written] = self._read(written)
            except KubegenError as error:
                problem = error.problems[0]
                cause = f"{problem.file}:{problem.line}: " if problem.line else f"{problem.file}: "
                written.leave(f"This patch could not be read. {cause}{problem.message}.")
                self.draft.tasks.append(f"Check the patch at {written.place}: it may change ranges or flags.")
                self.known[written] = []
        return self.known[written]

    def _read(self, written: Value) -> list[Value]:
        if not written.text.startswith("@"):
            return _merges(written.unfold())
        file = written.file.parent / written.text[1:].strip()
        if file not in self.files:
            documents = values.read(file)
            self.draft.documents += documents
            self.files[file] = _merges(documents)
        written.use()
        return self.files[file]


def _merges(documents: list[Value]) -> list[Value]:
    """Return the documents as merge patches. A list holds the operations of a JSON patch."""
    patches: list[Value] = []
    for document in documents:
        if isinstance(document.data, list):
            patches += map(_as_merge, document.data)
        else:
            document.move((document["kind"].text,) if document["kind"].text.isalnum() else ())
            patches.append(document)
    return patches


def _as_merge(operation: Value) -> Value:
    steps = [step.replace("~1", "/").replace("~0", "~") for step in operation["path"].text.split("/")[1:]]
    has_other_keys = operation.entries.keys() - {"op", "path", "value"}
    if not steps or has_other_keys or operation["op"].text not in ("add", "replace", "remove"):
        return operation
    inner = operation["value"]
    if operation["op"].text == "remove":
        inner.data = {_DELETES[0]: Value(operation.file, operation.line, data="delete")}
    for step in reversed(steps):
        is_index = step == "-" or step.isdecimal()
        inner = Value(inner.file, inner.line, data=[inner] if is_index else {step: inner})
    operation.data = inner.data
    operation.move(())
    return operation


@dataclass
class Machine:
    """This holds one node, and what can be settled only once all of its patches are known."""

    draft: Draft
    node: Node
    reached_at: Value
    pod_network: str = ""
    addresses: list[Value] = field(default_factory=list)
    subnets: list[Value] = field(default_factory=list)
    gateways: dict[bool, Value] = field(default_factory=dict)

    def patch(self, patch: Value) -> None:
        self._machine(patch["machine"])
        self._cluster(patch["cluster"])
        if self.node.get("role") == "control-plane":
            self._control_plane(patch["cluster"])
        match patch["kind"].text:
            case "Layer2VIPConfig":
                self.draft.carry("apiServer.vip", patch["name"])
            case "LinkConfig" | "BondConfig" | "VLANConfig" | "BridgeConfig":
                self.addresses += [entry["address"] for entry in patch["addresses"].items]
            case "RegistryMirrorConfig":
                for entry in patch["endpoints"].items:
                    programs.carry_mirror(self.draft, patch["name"].text, entry["url"], patch["name"])

    def install(self, disk: Value, selector: Value) -> None:
        if list(selector.entries) == ["size"]:
            self._offer("machine.installDisk", {"size": selector["size"].text}, selector)
        elif disk.text:
            self._offer("machine.installDisk", disk.text, disk)

    def network(self, interfaces: Value, nameservers: Value) -> None:
        if servers := words(nameservers):
            self._offer("machine.nameservers", servers, nameservers)
        for link in (link for parent in interfaces.items for link in (parent, *parent["vlans"].items)):
            self.addresses += link["addresses"].items
            self.draft.carry("apiServer.vip", link["vip.ip"])
            for route in link["routes"].items:
                if route["network"].text in ("", "0.0.0.0/0", "::/0") and route["gateway"].text:
                    self.gateways[":" in route["gateway"].text] = route

    def labels_and_taints(self, labels: Value, taints: Value) -> None:
        nodes.add_labels(self.node, labels)
        for key, value in taints.entries.items():
            if value.text:  # Talos takes the effect alone, too
                nodes.add_taint(self.node, f"{key}={'' if ':' in value.text else ':'}{value.text}", value)

    def modules(self, listed: Value) -> None:
        self.node.extend("kernelModules", [module["name"] for module in listed.items])

    def settle(self, families: list[int]) -> None:
        """Choose one address for each family. Without a single candidate, leave the choice to the user."""
        if routes := list(self.gateways.values()):
            origins = [route[key] for route in routes for key in ("network", "gateway")]
            self._offer("gateway", one_or_many([route["gateway"].text for route in routes]), *origins)
        for setting in self.node.settings.values():
            for origin in setting.origins if setting.is_offer else ():
                origin.leave(_OFFERED)
        if chosen := dict(filter(None, map(self._address, families or [4]))):
            self.node.put("address", one_or_many(list(chosen)), *chosen.values())
        elif is_template(self.reached_at.text):
            self.node.carry("address", self.reached_at)
        own = {text.partition("/")[0] for text in chosen}
        if set(words(self.reached_at)) <= own:
            self.reached_at.use()
        elif len(words(self.reached_at)) == 1:
            self.node.carry("ssh.host", self.reached_at)

    def _address(self, family: int) -> tuple[str, Value] | None:
        static = [(address.text, address) for address in self.addresses]
        reached = [(word, self.reached_at) for word in words(self.reached_at)]
        ranges = (net.text for net in self.subnets if "/" in net.text and nodes.parse_address(net.text))
        wanted = [net for text in ranges if (net := ip_network(text, strict=False)).version == family]
        fitting = {}
        for text, origin in (*reached, *static):  # the later has the prefix length
            ip = (interface := nodes.parse_address(text)) and interface.ip
            if ip and ip.version == family and (not wanted or any(ip in net for net in wanted)):
                fitting[str(ip)] = text, origin
        preferred = [fitting[word] for word, _ in reached if word in fitting]
        return next(iter(preferred or (fitting.values() if len(fitting) == 1 else ())), None)

    def _offer(self, at: str, data: object, *origins: Value) -> None:
        """Add a setting as a comment, since a `machine` needs an SSH key, which Talos has no use for."""
        self.node.put(at, data, *origins)
        if setting := self.node.settings.get(tuple(at.split("."))):
            setting.is_offer = True

    def _machine(self, machine: Value) -> None:
        node, kubelet = self.node, machine["kubelet"]
        self.install(machine["install.disk"], machine["install.diskSelector"])
        self.network(machine["network.interfaces"], machine["network.nameservers"])
        self.labels_and_taints(machine["nodeLabels"], machine["nodeTaints"])
        self.modules(machine["kernel.modules"])
        self.subnets += kubelet["nodeIP.validSubnets"].items
        nodes.set_name(self.draft, node, machine["network.hostname"], was_short=True)
        if kubelet["registerWithFQDN"].is_on():
            self.draft.notes.append(advice.COMMON["notes"]["short-names"])
        for name, value in machine["sysctls"].entries.items():
            node.carry(("sysctls", name), value)
        for name, value in machine["env"].entries.items():
            programs.carry_proxy(self.draft, name, value)
        for registry, entry in machine["registries.mirrors"].entries.items():
            for url in entry["endpoints"].items:
                programs.carry_mirror(self.draft, registry, url)
        programs.carry_flags(self.draft, "kubelet", programs.flags_in(kubelet["extraArgs"]), node)
        programs.carry_settings(node, "kubelet", kubelet["extraConfig"])
        node.extend("kubelet.clusterDNS", kubelet["clusterDNS"].items)
        if seccomp := kubelet["defaultRuntimeSeccompProfileEnabled"]:
            node.put("kubelet.settings.seccompDefault", seccomp.is_on(default=True))

    def _cluster(self, cluster: Value) -> None:
        draft = self.draft
        draft.carry("name", cluster["clusterName"])
        if cluster["controlPlane.endpoint"]:
            endpoint(draft, cluster["controlPlane.endpoint"])
        draft.carry("network.domain", cluster["network.dnsDomain"])
        draft.ranges("network.pods", cluster["network.podSubnets"])
        draft.ranges("network.services", cluster["network.serviceSubnets"])
        if cluster["externalCloudProvider.enabled"].is_on():
            self.node.put("kubelet.extraArgs.cloud-provider", "external")

    def _control_plane(self, cluster: Value) -> None:
        draft, api = self.draft, cluster["apiServer"]
        self.pod_network = cluster["network.cni.name"].use() or self.pod_network
        for key in ("allowSchedulingOnMasters", "allowSchedulingOnControlPlanes"):
            if cluster[key]:
                self.node.put("schedulable", cluster[key].is_on())
        for key, off in (("kubeProxy.enable", "proxy.disabled"), ("addons.coredns", "coreDNS.disabled")):
            if cluster[off].is_on():
                draft.put(key, False)
        draft.carry("kubeProxy.settings.mode", cluster["proxy.mode"])
        draft.extend("apiServer.extraSANs", api["certSANs"].items)
        api["extraArgs.authorization-mode"].leave("Talos added this to Node and RBAC. Write all of them.")
        for program in ("apiServer", "controllerManager", "scheduler", "etcd"):
            flags = programs.flags_in(cluster[program]["extraArgs"])
            carried = [flag for flag in flags if flag.name != "authorization-mode"]
            programs.carry_flags(draft, program, carried)
        programs.carry_settings(draft, "scheduler", cluster["scheduler.config"])
        if api["auditPolicy.rules"]:
            draft.put("apiServer.auditPolicy", api["auditPolicy"].plain(), api["auditPolicy"])
        for plugin in api["admissionControl"].items:
            name = plugin["name"].use()
            if any(plugin[key].use() == "delete" for key in _DELETES):
                draft.remove((*_ADMISSION, name) if name else _ADMISSION, NotNeeded("a patch removes it."))
            elif name:
                self._admission((*_ADMISSION, name), plugin["configuration"])

    def _admission(self, at: Keys, value: Value) -> None:
        if at == (*_POD_SECURITY, "apiVersion"):
            value.use()  # Talos still writes v1alpha1, which has the same fields
        elif value.entries:
            for key, inner in value.entries.items():
                self._admission((*at, key), inner)
        elif isinstance(value.data, list) and all(item.text for item in value.data):
            self.draft.extend(at, value.data)
        elif value:
            self.draft.put(at, value.plain(), value)
