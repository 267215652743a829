"""Every old tool passes on the flags and settings of Kubernetes' programs in much the same way."""

import math
import re
import shlex
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from kubegen import secrecy
from kubegen.inventory.reader.document import Plain
from kubegen.inventory.sections import owned
from kubegen.migrate.inventory import advice, nodes
from kubegen.migrate.inventory.advice import COMMON
from kubegen.migrate.inventory.draft import Draft, Part, one_or_many, words
from kubegen.migrate.inventory.values import SECRET, Keys, NotNeeded, Value, is_template
from kubegen.support import tables

_OWNED_FLAGS = {
    "apiServer": owned.API_SERVER_FLAGS,
    "controllerManager": owned.CONTROLLER_MANAGER_FLAGS,
    "scheduler": owned.SCHEDULER_FLAGS,
    "etcd": owned.ETCD_FLAGS,
    "kubelet": owned.KUBELET_FLAGS,
}
_OWNED_SETTINGS = {
    "kubelet": owned.KUBELET_SETTINGS,
    "kubeProxy": owned.KUBE_PROXY_SETTINGS,
    "scheduler": owned.SCHEDULER_SETTINGS,
}
# Validation tells the user to remove these flags and all that share their remedy. An import has done that.
_ALREADY_REMOVED = {
    owned.API_SERVER_FLAGS["tls-cert-file"]: "the key store provides every certificate, key and kubeconfig.",
    owned.API_SERVER_FLAGS["etcd-servers"]: "it follows from the nodes' names and addresses.",
    owned.API_SERVER_FLAGS["secure-port"]: f"nodes expect {tables.port('api')}. "
    "Your own balancer's port goes in `apiServer.endpoint`.",
    owned.ETCD_FLAGS["data-dir"]: "kubegen decides where a member's data is, "
    "and when it bootstraps or joins a cluster.",
}
# These flags have a key of their own.
_KEYS = {
    ("apiServer", "service-node-port-range"): "network.nodePorts",
    ("controllerManager", "node-cidr-mask-size-ipv4"): "network.nodeMask.ipv4",
    ("controllerManager", "node-cidr-mask-size-ipv6"): "network.nodeMask.ipv6",
}
_OIDC = {
    "oidc-issuer-url": "issuer",
    "oidc-client-id": "clientID",
    "oidc-username-claim": "usernameClaim",
    "oidc-username-prefix": "usernamePrefix",
    "oidc-groups-claim": "groupsClaim",
    "oidc-groups-prefix": "groupsPrefix",
}
_PATH = re.compile(r"(^|[=,])(unix:|file:|\.{0,2}/[\w.])")
_PATH_FLAG = re.compile(r".*(file|-dir|-path|config)")
_HOST_FILE = (
    "It names a file or folder of the old host. If you need it, put that on the new hosts with one of "
    "`modules`, and then set it under `extraArgs` or `settings`."
)


class Flag(NamedTuple):
    name: str
    text: str
    origin: Value


class _Word(str):
    """This is one word of a command line, which is not split again."""


def flags_in(written: Value) -> list[Flag]:
    """Read flags from a map, kubeadm's list of names and values, or command lines like `--a=1 --b 2`."""
    if written.entries:
        given = ((name, item) for name, value in written.entries.items() for item in value.items)
        return [Flag(name.lstrip("-"), item.text, item) for name, item in given if not item.children]
    flags = []
    for item in written.items:
        if item["name"].text and isinstance((value := item["value"]).data, str):
            value.move((*written.keys, name := item["name"].use().lstrip("-")))
            flags.append(Flag(name, value.text, value))
    for word in _words(written):
        name, equals, text = word.text.removeprefix("--").partition("=")
        if word.text.startswith("--"):
            word.move((*written.keys, name))
            flags.append(Flag(name, text if equals else "true", word))
    return flags


def _words(written: Value) -> list[Value]:
    """Make each word a value of its own, to be accounted for. A flag and its value are one word."""
    lines = [item for item in written.items if item.text]
    if not all(isinstance(line.data, _Word) for line in lines):
        split: list[Value] = []
        for line in lines:
            for word in _split(line.text):
                if split and re.fullmatch(r"--[\w.-]+", split[-1].text) and not word.startswith("-"):
                    split[-1].data = _Word(f"{split[-1].text}={word}")
                else:
                    split.append(Value(line.file, line.line, line.keys, _Word(word)))
        written.data = [*(item for item in written.items if not item.text), *split]
    return [item for item in written.items if item.text]


def _split(text: str) -> list[str]:
    try:
        return [text] if is_template(text) else shlex.split(text)
    except ValueError:
        return [text]


def carry_flags(draft: Draft, program: str, flags: list[Flag], node: Part | None = None) -> None:
    """Carry over a program's flags. Those of a kubelet go to its `node`."""
    by_name: dict[str, list[Flag]] = {}
    for flag in flags:
        by_name.setdefault(flag.name, []).append(flag)
    for name, same in by_name.items():
        texts, origins = [flag.text for flag in same], [flag.origin for flag in same]
        if all(_carry_to_own_key(draft, node or draft, program, flag) for flag in same):
            continue
        if reason := _objection_to_flag(program, name, texts):
            for origin in origins:
                origin.leave(reason)
        else:
            (node or draft).put((program, "extraArgs", name), one_or_many(texts), *origins)


def _carry_to_own_key(draft: Draft, part: Part, program: str, flag: Flag) -> bool:
    """Carry over a flag that has a key of its own in the inventory, and return whether it has one."""
    name, text, origin = flag
    listed = words(origin.derive(text))
    match program, name:
        case pair if pair in _KEYS:
            draft.put(_KEYS[pair], text, origin)
        case "etcd", "quota-backend-bytes" if re.fullmatch(r"[0-9]{1,20}", text):
            draft.put("etcd.quota", f"{math.ceil(int(text) / 2**20)}MiB", origin)
        case "apiServer", _ if name in _OIDC:
            draft.put(("apiServer", "oidc", _OIDC[name]), text, origin, public=True)
        case "apiServer", "enable-admission-plugins" | "disable-admission-plugins":
            for plugin in listed:
                draft.add(("apiServer", "admission", name.partition("-")[0]), plugin, origin)
        case "apiServer", "encryption-provider-config":
            draft.notes.append(COMMON["notes"]["encrypted"])
            return False
        case "apiServer" | "controllerManager", "service-cluster-ip-range" if listed:
            draft.put("network.services", one_or_many(listed), origin)
        case "controllerManager", "cluster-cidr" if listed:
            draft.put("network.pods", one_or_many(listed), origin)
        case "controllerManager", "node-cidr-mask-size":
            draft.put(f"network.nodeMask.ipv{(draft.families or [4])[0]}", text, origin)
        case _, "feature-gates":
            carry_gates(part, (program, "extraArgs", name), listed, origin)
        case "kubelet", "node-labels":
            for label in listed:
                nodes.add_label(part, *label.partition("=")[::2], origin)
        case "kubelet", "register-with-taints":
            for taint in listed:
                nodes.add_taint(part, taint, origin)
        case "kubelet", "node-ip" if listed:
            part.put("address", one_or_many(listed), origin)
        case _:
            return False
    return True


def carry_gates(part: Part, at: Keys, gates: list[str], origin: Value) -> None:
    """Carry over each feature gate on its own, so that one that has gone does not take the others along."""
    for gate in gates:
        name, _, state = gate.partition("=")
        part.put((*at, name.strip()), Plain(state.strip().lower()), origin)


def _objection_to_flag(program: str, name: str, texts: list[str]) -> str:
    if reason := _matching(COMMON["flags"], name) or _matching(_OWNED_FLAGS[program], name.replace("_", "-")):
        return reason
    is_path = any(_PATH.search(text) or (_PATH_FLAG.fullmatch(name) and "=" not in text) for text in texts)
    return _HOST_FILE if is_path and texts != ["-"] else ""


def _matching(table: Mapping[str, Any], name: str) -> str:
    text = next((advice.text_of(table[pattern]) for pattern in table if fnmatchcase(name, pattern)), "")
    return NotNeeded(_ALREADY_REMOVED[text]) if text in _ALREADY_REMOVED else text


def carry_settings(part: Part, program: str, value: Value, keys: Keys = ()) -> None:
    dotted = ".".join(keys)
    is_unset = value.data in ("", "0s") or (value.data == "0" and keys[:1] == ("logging",))  # as Go writes it
    if is_unset or dotted in ("apiVersion", "kind"):
        value.use()
    elif (program, dotted) == ("kubelet", "clusterDNS"):
        part.extend("kubelet.clusterDNS", value.items)
    elif reason := _matching(COMMON["settings"], dotted) or _matching(_OWNED_SETTINGS[program], dotted):
        value.leave(reason)
    elif value.entries:
        for key, inner in value.entries.items():
            carry_settings(part, program, inner, (*keys, key))
    elif len(keys) == 2 and keys[0] in ("systemReserved", "kubeReserved"):
        part.carry((program, *keys), value)
    elif any(_PATH.match(leaf.text) for leaf in value.leaves()):
        value.leave(_HOST_FILE)
    elif secrecy.suspects(value.plain(), *keys):
        value.leave(SECRET)
    elif keys and (value.data or (value and dotted == "evictionHard")):
        part.put((program, "settings", *keys), value.plain(), value)


def carry_lifetime(draft: Draft, key: str, value: Value) -> None:
    if match := re.fullmatch(r"([0-9]{1,9})h(0m)?(0s)?", value.text):
        draft.put(("keys", key), max(1, int(match[1]) // 24), value)


def carry_algorithm(draft: Draft, value: Value) -> None:
    if value.text:
        draft.put("keys.algorithm", value.text.lower(), value)


def carry_proxy(draft: Draft, variable: str, value: Value) -> None:
    if variable.lower() in ("http_proxy", "https_proxy"):
        draft.carry(("proxy", variable.lower().partition("_")[0]), value)
    elif variable.lower() in ("no_proxy", "additional_no_proxy"):
        draft.extend("proxy.except", [value])


def carry_mirror(draft: Draft, registry: str, url: Value, *origins: Value) -> None:
    if registry and url.text:
        draft.add(("registries", registry, "mirrors"), url.text, url, *origins)


def finish(draft: Draft) -> None:
    """Settle what depends on several settings, in whichever order they came."""
    if draft.get("addons.coredns") is not False:
        for part in (draft.defaults, *draft.nodes):
            part.remove("kubelet.clusterDNS", NotNeeded("new pods are given kubegen's CoreDNS."))
    if draft.get("kubeProxy.enable") is False:
        draft.remove("kubeProxy.settings", NotNeeded("kube-proxy is off."))
    else:
        draft.notes.append(COMMON["notes"]["kube-proxy"])
    _keep_user_names(draft)


def _keep_user_names(draft: Draft) -> None:
    """Keep the API server's OIDC prefixes, which are not kubegen's. Role bindings hold the whole name."""
    at = ("apiServer", "oidc")
    issuer = draft.get((*at, "issuer"))
    if not (issuer and draft.get((*at, "clientID"))):
        draft.remove(at, "Set `apiServer.oidc`, which needs the issuer and the client's id as text.")
        return
    by_email = draft.get((*at, "usernameClaim")) == "email"
    usual = {"usernamePrefix": "-" if by_email else f"{issuer}#", "groupsClaim": "", "groupsPrefix": ""}
    for key, text in usual.items():
        if not draft.get((*at, key)):
            draft.put((*at, key), text, comment="the API server's default, so that names stay", public=True)
