"""Writes settings as YAML, and remembers which line holds which."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from kubegen.inventory.reader.document import Plain
from kubegen.migrate.inventory.draft import Item, Setting
from kubegen.migrate.inventory.values import Keys

WIDTH = 110

# The keys that come first, on the upper two levels and in a node.
_ORDER = (
    *("name", "kubernetesVersion", "nixpkgs", "flake", "role", "address", "pods", "services", "domain"),
    *("endpoint", "vip", "extraSANs", "featureGates", "proxy", "network", "apiServer", "controllerManager"),
    *("scheduler", "kubeProxy", "etcd", "keys", "addons", "registries", "charts", "defaults", "nodes"),
)
# What every YAML reads as text.
_WORD = re.compile(
    r"(?i)(?!(y|n|yes|no|on|off|true|false|null)\Z)[a-z/][\w./=@+-]*(:[\w./=@+-]+)*|\d+(\.\d+){3}(/\d+)?",
    re.ASCII,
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
    return f"# {printable(text)}".rstrip()


def printable(text: str) -> str:
    """On one line, whatever it holds."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def wrapped(text: str, first: str, rest: str) -> list[str]:
    return textwrap.wrap(
        printable(text),
        WIDTH - 2,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _section(tree: dict[str, Any], above: Keys) -> Iterator[Line]:
    indent, is_ordered = "  " * len(above), len(above) <= 2 and above not in (("nodes",), ("charts",))
    ranks = {key: rank for rank, key in enumerate(_ORDER) if is_ordered}
    for key in sorted(tree, key=lambda key: ranks.get(key, len(ranks))):
        inner, keys = tree[key], (*above, key)
        if isinstance(inner, Setting) and inner.is_offer:
            yield keys, f"    # {indent[4:]}{_flow(key)}: {_flow(inner.data)}"  # under a node
        elif isinstance(inner, Setting):
            yield from ((keys, indent + text) for text in _setting(key, inner))
        else:
            if not above:
                yield (), ""
            is_offer = all(isinstance(each, Setting) and each.is_offer for each in inner.values())
            yield keys, f"{indent}{'# ' * is_offer}{_flow(key)}:"
            yield from _section(inner, keys)


def _setting(key: str, setting: Setting) -> list[str]:
    found = [f"- {_flow(setting.data)}"] if isinstance(key, Item) else list(_block(key, setting.data))
    if setting.comment and len(found[0]) + len(setting.comment) > WIDTH - 10:
        return [*wrapped(setting.comment, "# ", "# "), *found]
    return [f"{found[0]}  {comment(setting.comment)}", *found[1:]] if setting.comment else found


def _block(key: str, data: Any) -> Iterator[str]:
    if isinstance(data, dict) and data:
        yield f"{_flow(key)}:"
        yield from (f"  {text}" for name, inner in data.items() for text in _block(name, inner))
    elif isinstance(data, list) and any(isinstance(item, dict) for item in data):
        yield f"{_flow(key)}:"
        yield from (f"  - {_flow(item)}" for item in data)
    else:
        yield f"{_flow(key)}: {_flow(data)}"


def _flow(data: Any) -> str:
    match data:
        case dict() if data:
            return f"{{ {', '.join(f'{_flow(key)}: {_flow(inner)}' for key, inner in data.items())} }}"
        case list():
            return f"[{', '.join(map(_flow, data))}]"
        case None:
            return "null"
        case Plain() if _NUMBER_OR_WORD.fullmatch(data):
            return str(data)
        case str() if _WORD.fullmatch(data):
            return str(data)
        case str():
            return yaml.safe_dump(str(data), default_style='"', allow_unicode=True, width=2**30).strip()
    return str(data).lower()
