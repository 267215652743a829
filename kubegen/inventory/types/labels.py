"""Define field types for labels, taints and quantities, in Kubernetes' own grammar."""

import re
from typing import Annotated

from pydantic import WithJsonSchema

from kubegen.inventory.reader.source import suggest
from kubegen.inventory.types import values
from kubegen.inventory.types.section import MapOrList, Removable, listed_as_map
from kubegen.inventory.types.values import DNS_NAME, Invalid, Many, before, scalar, shown

EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_WORD = r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_WORD_RULE = "at most 63 letters, digits and inner `-`, `_` or `.`"


def _key(value: str) -> str:
    if not re.fullmatch(rf"(?:(?=[^/]{{1,253}}/){DNS_NAME}/)?{_WORD}", value):
        raise Invalid(f"{shown(value)} is not a valid key", f"Use {_WORD_RULE}, after an optional `domain/`.")
    if value.startswith("kubegen.io/") or value == "outPath":
        raise Invalid(f"{value} is reserved by kubegen or by Nix", "Choose another key.")
    return value


_value = values.pattern_parser(rf"(?:{_WORD})?", "a valid value", f"Use {_WORD_RULE}.")


def _taint(written: str) -> tuple[str, str]:
    value, _, effect = written.rpartition(":")
    if effect not in EFFECTS:
        remedy = f"Write value:effect. {suggest(effect, EFFECTS)}"
        raise Invalid(f"{shown(written)} does not end in a taint's effect", remedy)
    return _value(value), effect


def _split_label(item: str) -> tuple[str, str]:
    key, _, value = item.partition("=")
    return _key(key), _value(value)


def _split_taint(item: str) -> tuple[str, str]:
    key, value = re.split(r"[=:]|$", item, maxsplit=1)
    _taint(value)
    return _key(key), value


def _quantity(units: str, example: str) -> object:
    pattern = rf"[0-9]+(\.[0-9]+)?({units}|[eE][0-9]+)?"
    return values.matching(pattern, "a Kubernetes quantity", f"Write it like {example}.")


Key = Annotated[str, scalar(_key), WithJsonSchema({"type": "string"})]
_LabelMap = dict[Key, Removable[Annotated[str, scalar(_value)]]]
Labels = Annotated[_LabelMap, before(listed_as_map(_split_label, repeatable=False)), MapOrList]
# A key may be there once for each effect; each entry is (value, effect).
_TaintMap = dict[Key, Removable[Many[Annotated[tuple[str, str], scalar(_taint)]]]]
Taints = Annotated[_TaintMap, before(listed_as_map(_split_taint, repeatable=True)), MapOrList]
Cores = Annotated[str, _quantity("m", "100m or 2")]
Bytes = Annotated[str, _quantity("[kMGTPE]|[KMGTPE]i", "500Mi, 500M or 2Gi")]
Count = Annotated[str, _quantity("k", "1000")]
