"""Set nodes' names, addresses, labels and taints, also from `kubectl get nodes -o yaml`."""

from fnmatch import fnmatchcase
from ipaddress import ip_interface

from kubegen import secrecy
from kubegen.cluster.deriving import CONTROL_PLANE
from kubegen.inventory.types.addresses import Interface
from kubegen.inventory.types.labels import EFFECTS
from kubegen.migrate.inventory.advice import COMMON
from kubegen.migrate.inventory.draft import Draft, Node, Part, one_or_many
from kubegen.migrate.inventory.values import SECRET, TEMPLATE, NotNeeded, Value, is_template

_CONTROL_PLANE = (CONTROL_PLANE, "node-role.kubernetes.io/master")
_FOREIGN = NotNeeded("the kubelet or a program in the cluster sets this itself.")


def parse_address(text: str) -> Interface | None:
    """Parse an address that a node can have, with or without a prefix length."""
    try:
        interface = ip_interface(text)
    except ValueError:
        return None
    return None if interface.ip.is_unspecified or interface.ip.is_loopback else interface


def set_name(draft: Draft, node: Node, value: Value, text: str = "", *, was_short: bool = False) -> None:
    """Name the node. `was_short` says that the old Node had no domain in its name either."""
    text = text or value.text
    if is_template(text) or secrecy.suspects_text(text):
        value.leave(TEMPLATE if is_template(text) else SECRET)
    elif parse_address(text):
        value.leave("A node's name cannot be an address.")
    elif text:
        value.use()
        node.name, _, domain = text.lower().partition(".")
        if domain:
            node.put("domain", domain, value)
        if domain and not was_short:
            draft.notes.append(COMMON["notes"]["short-names"])


def set_system(node: Node, architecture: Value) -> None:
    if architecture.text == "amd64":
        architecture.use()
    elif architecture.text == "arm64":
        node.put("system", "aarch64-linux", architecture)


def set_ssh_host(node: Node, host: Value, text: str = "") -> None:
    """Set where SSH finds the node, which is its address too if the files give no other."""
    text, own = text or host.text, node.get("address")
    if not own and parse_address(text):
        node.put("address", text, host, comment="where SSH found it; change it if the Node has another")
        node.ssh_address = node.settings.get(("address",))
    elif text in (own if isinstance(own, list) else [own]):
        host.use()
    elif text:
        node.put("ssh.host", text, host)


def set_ssh_login(node: Node, user: Value, port: Value, key: Value) -> None:
    for name, value, usual in (("user", user, "root"), ("port", port, "22")):
        if value.text == usual:
            value.use()
        else:
            node.carry(("ssh", name), value)
    if key.text.startswith(("/", "~/")):
        node.carry("ssh.identityFile", key)
    else:
        key.leave("Set `ssh.identityFile` to the key's path, as seen from the inventory.")


def add_label(node: Part, key: str, text: str, origin: Value) -> None:
    if any(fnmatchcase(key, pattern) for pattern in COMMON["foreign"]["labels"]):
        origin.leave(_FOREIGN)
    elif key == CONTROL_PLANE and not text:
        origin.use()
    else:
        node.put(("labels", key), text, origin)


def add_labels(node: Part, written: Value) -> None:
    for key, value in written.entries.items():
        if not value.children:
            add_label(node, key, value.text, value)


def add_taint(node: Part, text: str, origin: Value) -> None:
    pair, _, effect = text.rpartition(":") if ":" in text else (text, "", "")
    key, _, value = pair.partition("=")
    if is_template(text):
        origin.leave(TEMPLATE)
    elif any(fnmatchcase(key, pattern) for pattern in COMMON["foreign"]["taints"]):
        origin.leave(_FOREIGN)
    elif key in _CONTROL_PLANE and effect == "NoSchedule":
        node.put("schedulable", False, origin, origin["key"], origin["value"], origin["effect"])
    elif secrecy.suspects(value, key):
        origin.leave(SECRET)
    elif effect not in EFFECTS:
        origin.leave(f"A taint needs an effect: {', '.join(EFFECTS)}. Write it under `taints`.")
    else:
        node.add(("taints", key), f"{value}:{effect}".removeprefix(":"), origin)


def add_taints(node: Part, written: Value) -> None:
    """Add the whole list, as Kubernetes writes it. A control plane runs pods unless it says otherwise."""
    if node.get("role") == "control-plane":
        node.put("schedulable", True)
    for item in written.items:
        if item["key"].text:
            add_taint(node, f"{item['key'].text}={item['value'].text}:{item['effect'].text}", item)


def merge_listed(draft: Draft, listed: list[Value]) -> None:
    """Merge in the Nodes of the running cluster, which win over the files."""
    described = list(draft.nodes)
    for item in sorted(listed, key=lambda item: not _is_control_plane(item)):  # theirs is the API's version
        if not item["metadata.name"].text:
            raise item.error("this Node has no name", "Give all that `kubectl get nodes -o yaml` prints.")
        if node := _find_node(described, item):
            described.remove(node)
        else:
            draft.nodes.append(node := Node(item))
        _fill(draft, node, item)
    for node in described:
        if not (node.name or node.get("address") or node.get("ssh.host")):
            node.remove((), "The files do not say which node this is for. Put it under that node.")
            draft.nodes.remove(node)
    draft.knows_all_nodes = True


def _is_control_plane(item: Value) -> bool:
    return not item["metadata.labels"].entries.keys().isdisjoint(_CONTROL_PLANE)


def _find_node(nodes: list[Node], item: Value) -> Node | None:
    short = item["metadata.name"].text.partition(".")[0]
    addresses = {entry["address"].text for entry in item["status.addresses"].items}
    by_name = (node for node in nodes if node.name == short)
    by_address = (node for node in nodes if addresses & {*_addresses(node), node.get("ssh.host")})
    by_host = (node for node in nodes if (node.get("ssh.host") or "").partition(".")[0] == short)
    return next(by_name, None) or next(by_address, None) or next(by_host, None)


def _addresses(node: Node) -> dict[str, str]:
    """Return the node's addresses as they are written, by the address without its prefix length."""
    own = node.get("address") or []
    return {text.partition("/")[0]: text for text in ([own] if isinstance(own, str) else own)}


def _fill(draft: Draft, node: Node, item: Value) -> None:
    set_name(draft, node, item["metadata.name"])
    own = [entry for entry in item["status.addresses"].items if entry["type"].text == "InternalIP"]
    by_family = {":" in entry["address"].text: entry for entry in reversed(own) if entry["address"].text}
    if chosen := [entry for entry in own if entry in by_family.values()]:
        known, earlier = _addresses(node), node.settings.get(("address",))
        texts = [known.get(entry["address"].text, entry["address"].text) for entry in chosen]
        is_confirmed = any(text.partition("/")[0] in known for text in texts)
        if earlier and earlier is node.ssh_address and known and not is_confirmed:
            node.put("ssh.host", next(iter(known)), *earlier.origins)
        node.put("address", one_or_many(texts), *chosen)
    if _is_control_plane(item):
        node.put("role", "control-plane")
    add_labels(node, item["metadata.labels"])
    add_taints(node, item["spec.taints"])
    set_system(node, item["status.nodeInfo.architecture"])
    for share in item["spec.podCIDRs"].items:
        if pod_range := parse_address(share.text):
            draft.put(f"network.nodeMask.ipv{pod_range.version}", str(pod_range.network.prefixlen))
    if not draft.get("kubernetesVersion"):
        draft.version(item["status.nodeInfo.kubeletVersion"])
