"""Lay settings out as YAML, and remember which line holds which."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from ruamel.yaml.comments import CommentedMap, CommentedSeq

from kubegen.inventory.reader.document import Plain
from kubegen.migrate.inventory.draft import Item, Setting
from kubegen.migrate.inventory.values import Keys
from kubegen.support import yaml_text

WIDTH = 110

# These keys come first, on the upper two levels and in a node.
_ORDER = (
    *("name", "kubernetesVersion", "nixpkgs", "flake", "role", "address", "pods", "services", "domain"),
    *("endpoint", "vip", "extraSANs", "featureGates", "proxy", "network", "apiServer", "controllerManager"),
    *("scheduler", "kubeProxy", "etcd", "keys", "addons", "registries", "charts", "defaults", "nodes"),
)
_NUMBER_OR_WORD = re.compile(r"-?\w[\w.+-]*", re.ASCII)

Line = tuple[Keys, str]


def lines(settings: Mapping[Keys, Setting]) -> list[Line]:
    tree: dict[str, Any] = {}
    for keys, setting in settings.items():
        inner = tree
        for key in keys[:-1]:
            inner = inner.setdefault(key, {})
            if isinstance(inner, Setting):
                break
        if isinstance(inner, Setting) or keys[-1] in inner:
            setting.drop("The files give this both as one value and as a map. Set it yourself.")
        else:
            inner[keys[-1]] = setting
    return list(_section(tree, ()))


def comment(text: str) -> str:
    return f"# {_printable(text)}".rstrip()


def wrap(text: str, first: str, rest: str) -> list[str]:
    wrapper = textwrap.TextWrapper(WIDTH - 2, first, rest, break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(_printable(text))


def _printable(text: str) -> str:
    """Escape line breaks and all else that cannot stand in a comment."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _section(tree: dict[str, Any], above: Keys) -> Iterator[Line]:
    indent, is_ordered = "  " * len(above), len(above) <= 2 and above not in (("nodes",), ("charts",))
    ranks = {key: rank for rank, key in enumerate(_ORDER) if is_ordered}
    for key in sorted(tree, key=lambda key: ranks.get(key, len(ranks))):
        inner, keys = tree[key], (*above, key)
        if isinstance(inner, Setting):
            prefix = f"    # {indent[4:]}" if inner.is_offer else indent  # offers stand under a node
            yield from ((keys, prefix + text) for text in _setting(key, inner))
        else:
            if not above:
                yield (), ""
            is_offer = all(isinstance(child, Setting) and child.is_offer for child in inner.values())
            heading = yaml_text.dump({yaml_text.quoted(key): None}).splitlines()
            yield from ((keys, indent + "# " * is_offer + text) for text in heading)
            yield from _section(inner, keys)


def _setting(key: str, setting: Setting) -> list[str]:
    data = _styled(setting.data, inline=setting.is_offer)
    if isinstance(key, Item):
        first, *rest = yaml_text.dump([data]).splitlines()
    else:
        first, *rest = yaml_text.dump({yaml_text.quoted(key): data}, indent_lists=True).splitlines()
    if setting.comment and len(first) + len(setting.comment) > WIDTH - 10:
        return [*wrap(setting.comment, "# ", "# "), first, *rest]
    return [f"{first}  {comment(setting.comment)}" if setting.comment else first, *rest]


def _styled(data: Any, *, inline: bool) -> Any:
    """Give a list of maps one line for each map, and any other list a single line."""
    styled: CommentedMap | CommentedSeq
    if isinstance(data, dict):
        styled = CommentedMap((yaml_text.quoted(key), _styled(data[key], inline=inline)) for key in data)
    elif isinstance(data, list):
        styled = CommentedSeq(_styled(item, inline=True) for item in data)
        inline = inline or not any(isinstance(item, dict) for item in data)
    elif isinstance(data, Plain) and _NUMBER_OR_WORD.fullmatch(data):
        return str(data)
    else:
        return yaml_text.quoted(data) if isinstance(data, str) else json.dumps(data)
    if inline:
        styled.fa.set_flow_style()
    return styled
