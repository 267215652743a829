"""Define the types for what kubegen passes on unread: `settings`, `values` and `extraArgs`."""

import math
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Annotated, Any, TypeAlias

from pydantic import GetPydanticSchema, PlainValidator, WithJsonSchema

from kubegen.inventory.reader.document import Map, Plain, is_blank, is_null
from kubegen.inventory.reader.source import KeyPath
from kubegen.inventory.types.section import Removable, listed_as_map
from kubegen.inventory.types.values import Invalid, Many, Text, as_list, before, scalar, shown, text
from kubegen_node.agent import kube_yaml

Json: TypeAlias = dict[str, Any]
# This maps each flag to its values. `None` takes a default flag away.
Arguments: TypeAlias = dict[str, tuple[str, ...] | None]

_INTEGER = r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+"
_FLOAT = r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?"
_NOT_FINITE = r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"
# Nix's module system and `toJSON` act on these names, so they would not stay data.
_NIX_NAMES = ("_type", "outPath", "__toString", "__functor")
# Most flags take a map as `a=1,b=2`. These take `a<1,b<2`, and those are repeated for each pair.
THRESHOLDS = ("eviction-hard", "eviction-soft")
ONE_PAIR_EACH = ("cpu-manager-policy-options", "oidc-required-claim")
ABSENT = object()


def resolve(tree: object, *, as_kubectl: bool = False) -> Any:
    """Return plain data. By YAML 1.2, `no` is text and `010` is ten; to kubectl they are false and eight."""
    return _resolve(tree, (), as_kubectl, {})


def _resolve(tree: object, path: KeyPath, as_kubectl: bool, known: dict[int, Any]) -> Any:
    """Resolve a subtree. An alias shares the result of its anchor."""
    if id(tree) in known:
        return known[id(tree)]
    if isinstance(tree, dict):
        pairs = _as_kubectl_names(tree, path) if as_kubectl and isinstance(tree, Map) else tree
        entries = {key: _resolve(value, (*path, key), as_kubectl, known) for key, value in pairs.items()}
        return known.setdefault(id(tree), entries)
    if isinstance(tree, list):
        items = [_resolve(item, (*path, index), as_kubectl, known) for index, item in enumerate(tree)]
        return known.setdefault(id(tree), items)
    if not isinstance(tree, Plain):
        return str(tree) if isinstance(tree, str) else tree
    with suppress(ValueError):
        if _fits_nix(value := kube_yaml.value(str(tree)) if as_kubectl else _by_core_schema(tree)):
            return value
    raise Invalid("this is a number that Nix cannot hold", "Put quotes around it if it is text.", path)


def _as_kubectl_names(tree: Map, path: KeyPath) -> Json:
    entries: Json = {}
    for written, value in (tree | tree.merged_over).items():
        try:
            name = written if written in tree.quoted else kube_yaml.key(written)
        except (ValueError, OverflowError):
            raise Invalid(f"{written!r} cannot be a key", "Put quotes around it.", (*path, written)) from None
        if name in entries:
            message = f"to kubectl and Helm, {written} and another key here both mean {name}"
            raise Invalid(message, "Put quotes around them.", (*path, written))
        entries[name] = value
    return entries


def _by_core_schema(written: Plain) -> Any:
    if is_blank(written) or is_null(written):
        return None
    if written in ("true", "True", "TRUE", "false", "False", "FALSE"):
        return written.lower() == "true"
    if re.fullmatch(_INTEGER, written):
        return int(written, 0 if written[1:2] in ("o", "x") else 10)
    if re.fullmatch(_NOT_FINITE, written):
        return math.inf
    return float(written) if re.fullmatch(_FLOAT, written) else str(written)


def _fits_nix(value: object) -> bool:
    if isinstance(value, float):
        return not value or sys.float_info.min <= abs(value) <= sys.float_info.max
    return not isinstance(value, int) or abs(value) < 2**63


def data_map(tree: object, *, as_kubectl: bool = False) -> Json:
    if not isinstance(tree, dict):
        raise Invalid(f"expected a map, not {shown(tree)}", "Give it keys and values.")
    nix_safe(data := resolve(tree, as_kubectl=as_kubectl))
    return dict(data)


def nix_safe(value: Any, path: KeyPath = (), seen: set[int] | None = None) -> None:
    seen = set() if seen is None else seen
    if not isinstance(value, dict | list) or id(value) in seen:
        return
    seen.add(id(value))
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if key in _NIX_NAMES:
            raise Invalid(f"Nix gives the key {key} a meaning of its own", "Use another name.", (*path, key))
        nix_safe(item, (*path, key), seen)


def value_at(tree: object, path: Iterable[str | int], default: object = None) -> Any:
    """Return the value at `path` in nested maps, or `default` if a key is missing."""
    for key in path:
        if not isinstance(tree, dict) or key not in tree:
            return default
        tree = tree[key]
    return tree


def settings_without(owned: Mapping[str, str]) -> PlainValidator:
    """Return the annotation for a program's settings. `owned` maps refused dotted keys to remedies."""

    def parse(tree: object) -> Json:
        result = data_map(tree)
        for dotted, remedy in owned.items():
            path = tuple(dotted.split("."))
            for parent in (path[:depth] for depth in range(1, len(path))):
                if value_at(result, parent, ABSENT) is None:
                    message = f"this would take away {dotted}, which kubegen sets"
                    raise Invalid(message, "Remove only the keys inside it.", parent)
            if value_at(result, path, ABSENT) is not ABSENT:
                raise Invalid(f"kubegen sets {dotted} itself", remedy, path)
        return result

    return PlainValidator(parse, json_schema_input_type=Json)


def _named(item: object) -> object:
    match item:
        case {"name": str(name), "value": value, **others} if not others:
            return f"{name}={text(_listing(name, value))}"
    return item


def _listing(flag: str, value: object) -> object:
    if not isinstance(value, dict) or not all(isinstance(item, str) for item in value.values()):
        return value
    sign = "<" if flag.lstrip("-") in THRESHOLDS else "="
    pairs = [f"{key}{sign}{item}" for key, item in value.items()]
    return pairs if flag.lstrip("-") in ONE_PAIR_EACH else ",".join(pairs)


def flags_without(owned: Mapping[str, str]) -> Any:
    """Return the annotation for an `extraArgs`. It refuses the flags that match a pattern in `owned`."""

    def flag(written: str) -> str:
        name = written.lstrip("-")
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]*", name):
            raise Invalid(f"{shown(written)} is not a flag's name", "Write `flag: value` or `--flag=value`.")
        for pattern, remedy in owned.items():
            if fnmatchcase(name.replace("_", "-"), pattern):
                raise Invalid(f"--{name} carries keys or identity, which kubegen sets itself", remedy)
        return name

    def split(item: str) -> tuple[str, str]:
        name, equals, value = item.partition("=")
        return flag(name), value if equals else "true"

    from_list = listed_as_map(split, repeatable=True)

    def as_map(written: object) -> object:
        """Expand a list of flags or of kubeadm's `name` and `value`, and a map as a flag's value."""
        if not isinstance(written, dict):
            return from_list([_named(item) for item in as_list(written)])
        for key in written:
            if key.startswith("-") and key.lstrip("-") in written:
                raise Invalid(f"{key} is given with and without dashes", "Keep one.", (key,))
        return {key: _listing(key, value) for key, value in written.items()}

    name = Annotated[str, scalar(flag), WithJsonSchema({"type": "string"})]
    schema = GetPydanticSchema(None, lambda _core, _handler: {"type": ["object", "array", "string"]})
    flags = Annotated[dict[name, Removable[Many[Text]]], before(as_map), schema]
    return GetPydanticSchema(lambda _source, handler: handler.generate_schema(flags))


Settings = Annotated[Json, settings_without({})]
Data = Annotated[
    Json, PlainValidator(lambda tree: data_map(tree, as_kubectl=True), json_schema_input_type=Json)
]


class Verbatim(dict[str, Any]):
    """This marks the user's own data, in which an empty value or `null` means something."""


def pruned(values: Json) -> Json:
    """Drop what is unset, false or empty. Numbers and text stay, whatever they are."""
    inner = ((key, pruned(value) if type(value) is dict else value) for key, value in values.items())
    return {key: value for key, value in inner if value or type(value) in (int, float, str)}
