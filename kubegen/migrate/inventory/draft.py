"""A draft is the inventory in the making. Each setting remembers the values that it came from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from kubegen.migrate.inventory.values import SECRET, TEMPLATE, Keys, Value, is_template, texts_in
from kubegen.secrecy import suspects, suspects_text

# This is no name, version, address or range, so an inventory with a gap cannot be rendered.
GAP = "FILL_IN"

# Old clients and objects depend on these, so they are never left out: at worst they become gaps.
_VITAL = re.compile(
    r"name|kubernetesVersion|role|address|apiServer\.(endpoint|vip)"
    r"|network\.(pods|services|domain|nodePorts|nodeMask\.ipv[46])"
    r"|apiServer\.extraArgs\.(service-account-issuer|api-audiences)"
)


class Item(str):
    """As the last key of a setting, this stands for an item of a list."""


@dataclass(eq=False)
class Setting:
    data: Any
    origins: list[Value] = field(default_factory=list)
    comment: str = ""
    is_vital: bool = False
    is_offer: bool = False  # written as a comment, for the user to turn on
    is_dropped: bool = False
    is_gap: bool = False

    def mark_used(self, keys: Keys) -> None:
        """Mark the origins as used. Of a map or a list, only what the setting really holds counts."""
        held = "\n".join(texts_in([*keys, self.data])).lower()
        for origin in self.origins:
            for leaf in origin.leaves():
                parts = re.split("[,=]", str(leaf.plain()).lower())
                if leaf is origin or all(part.strip() in held for part in parts):
                    leaf.used = True

    def drop(self, reason: str) -> None:
        self.is_dropped = True
        for origin in self.origins:
            origin.leave(reason)


def keys_of(at: str | Keys) -> Keys:
    return tuple(at.split(".")) if isinstance(at, str) else at


@dataclass(eq=False)
class Part:
    """A part holds the settings of the cluster, of `defaults` or of a node."""

    settings: dict[Keys, Setting] = field(default_factory=dict, kw_only=True)

    def get(self, at: str | Keys) -> Any:
        """Return a setting's data, or None if it is absent or a gap."""
        setting = self.settings.get(keys_of(at))
        return setting.data if setting and not setting.is_gap else None

    def below(self, at: str | Keys) -> dict[Keys, Setting]:
        above = keys_of(at)
        return {keys: setting for keys, setting in self.settings.items() if keys[: len(above)] == above}

    def put(
        self, at: str | Keys, data: Any, *origins: Value, comment: str = "", public: bool = False
    ) -> None:
        """Add a setting, unless it is a secret or a template. The later of two settings wins.

        All data from the old files must come through here. With `public`, neither the setting's name nor
        its random looks make it a secret.
        """
        keys, sources = keys_of(at), [origin for origin in origins if origin]
        setting = Setting(data, sources, comment, is_vital=bool(_VITAL.fullmatch(".".join(keys))))
        if reason := _objection(keys, data, public=public or setting.is_vital):
            setting.drop(reason)
            if setting.is_vital:
                what = "a template" if reason == TEMPLATE else "encrypted, or may hold a secret"
                self.gap(keys, f"the value at {sources[0].place} is {what}" if sources else f"it is {what}")
            return
        if (earlier := self.settings.get(keys)) and earlier.data == data:
            setting.origins += earlier.origins
        elif earlier:
            for origin in earlier.origins:
                origin.mark_replaced()
        self.settings[keys] = setting

    def carry(self, at: str | Keys, value: Value) -> None:
        if value.text:
            self.put(at, value.text, value)
        elif value.children and _VITAL.fullmatch(".".join(keys_of(at))):
            raise value.error("expected one value, not a list or a map", "Check the indentation.")

    def add(self, at: str | Keys, text: str, *origins: Value) -> None:
        self.put((*keys_of(at), Item(text)), text, *origins)

    def extend(self, at: str | Keys, values: Iterable[Value]) -> None:
        for value in values:
            for word in words(value):
                self.add(at, word, value)

    def gap(self, at: str | Keys, what: str) -> None:
        data = [[GAP]] if "extraArgs" in keys_of(at) else GAP  # a flag would take any text
        self.settings[keys_of(at)] = Setting(data, comment=what, is_vital=True, is_gap=True)

    def remove(self, at: str | Keys, reason: str) -> None:
        for keys, setting in self.below(at).items():
            setting.drop(reason)
            del self.settings[keys]


def words(value: Value) -> list[str]:
    """Split text with commas, or a list of that. Keep a template or a secret whole, to be recognised."""
    texts = [item.text for item in value.items]
    parts = ([text] if is_template(text) or suspects_text(text) else text.split(",") for text in texts)
    return [word.strip() for part in parts for word in part if word.strip()]


def one_or_many(texts: list[str]) -> str | list[str]:
    return texts[0] if len(texts) == 1 else texts


def _objection(keys: Keys, data: Any, *, public: bool) -> str:
    if is_template([*keys, data]):
        return TEMPLATE
    if public:
        hidden = any(map(suspects_text, texts_in(data)))
    else:
        hidden = suspects(data, "" if isinstance(keys[-1], Item) else keys[-1])
    return SECRET if hidden or any(map(suspects_text, keys)) else ""


@dataclass(eq=False)
class Node(Part):
    source: Value  # where the old files describe the node
    name: str = ""  # empty if they do not say
    ssh_address: Setting | None = None  # an `address` that is only where SSH found it; its Node's may differ


@dataclass(eq=False)
class Draft(Part):
    tool: str
    documents: list[Value]  # all that was read, and must be accounted for
    defaults: Part = field(default_factory=Part)
    nodes: list[Node] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)  # to settle before the first render
    notes: list[str] = field(default_factory=list)  # to know for the move
    knows_all_nodes: bool = True

    def assume(self, at: str | Keys, data: Any, part: Part | None = None) -> None:
        """Write out the old tool's default, where kubegen's may differ."""
        (part or self).put(at, data, comment="the old default")

    def ranges(self, at: str, *values: Value) -> None:
        if cidrs := [word for value in values for word in words(value)]:
            self.put(at, one_or_many(cidrs), *values)

    def version(self, value: Value) -> None:
        if match := re.fullmatch(r"(?:v|stable-|latest-)?([0-9]\.[0-9]{1,3})([.+-][\w.+-]*)?", value.text):
            self.put("kubernetesVersion", match[1], value)
        else:
            value.leave("It names no version. `kubectl version` shows the server's.")

    @property
    def families(self) -> list[int]:
        """Return the IP versions of the cluster, or none if its ranges are not known."""
        cidrs = self.get("network.services") or self.get("network.pods") or []
        return [6 if ":" in cidr else 4 for cidr in ([cidrs] if isinstance(cidrs, str) else cidrs)]
