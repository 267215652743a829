"""What YAML means to kubectl and Helm. `kubegen render` reads manifests and values by this file too.

Both programs parse it with go-yaml v2, which follows neither YAML 1.1 nor 1.2, and then turn it into JSON.
"""

import base64
import json
import math
import re
import struct
from contextlib import suppress
from decimal import Decimal
from typing import Any

import yaml

_WORDS = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_BASES = {
    2: re.compile(r"([-+]?)0[bB]([01]+)|0b([-+])([01]+)"),
    8: re.compile(r"([-+]?)0[oO]?([0-7]+)"),
    10: re.compile(r"([-+]?)(0|[1-9][0-9]{0,19})"),
    16: re.compile(r"([-+]?)0[xX]([0-9a-fA-F]+)"),
}
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_UNQUOTED = "?"
_TYPED = {_UNQUOTED, *(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null"))}


def value(text: str) -> Any:
    """Returns what a scalar without quotes means. Raises ValueError if JSON cannot hold it."""
    found = _scalar(text)
    if isinstance(found, float) and found.is_integer() and abs(found) < 2**63:
        return int(Decimal(repr(found)))  # JSON writes 1e3 as 1000, which fits an integer's field
    return found


def key(text: str) -> str:
    """Returns the name that a key without quotes gets: `on` becomes "true", and `0x10` becomes "16"."""
    found = _scalar(text)
    if found is None:
        raise ValueError("a key cannot be null")
    if isinstance(found, float):
        return _as_go_writes(found)
    return found if isinstance(found, str) else json.dumps(found)


def load(data: bytes | str) -> list[Any]:
    """Returns each document's data. Raises ValueError, which never quotes the text."""
    with suppress(ValueError):
        return [json.loads(data)]
    try:
        return [_data(node) for node in yaml.compose_all(data, _Composer)]
    except (yaml.YAMLError, RecursionError, TypeError):
        raise ValueError("this is not YAML that JSON can hold") from None


def _scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if _NOT_FINITE.fullmatch(text):
        raise ValueError("JSON has no such number")
    digits = text if text[0] == "." else text.replace("_", "")
    for base, pattern in _BASES.items():
        if found := pattern.fullmatch(digits):
            sign, rest = (part for part in found.groups() if part is not None)
            if -(2**63) <= (number := int(sign + rest, base)) < 2 ** (63 if sign else 64):
                return number
    with suppress(ValueError):
        if _FLOAT.fullmatch(digits.replace("_", "")) and math.isfinite(real := float(digits)):
            return real
    return text


def _as_go_writes(number: float) -> str:
    """It takes the fewest digits that tell one 32-bit float from the next."""
    single = struct.pack("f", number)
    texts = (f"{number:.{digits}e}" for digits in range(9))
    shortest = next(text for text in texts if struct.pack("f", float(text)) == single)
    return f"{Decimal(shortest):f}" if -4 <= int(shortest.partition("e")[2]) < 6 else shortest


class _Composer(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    def resolve(self, kind: type[yaml.Node], _text: object, implicit: Any) -> str:
        return _UNQUOTED if kind is yaml.ScalarNode and implicit[0] else "!"


def _data(node: yaml.Node) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return list(map(_data, node.value))
    if isinstance(node, yaml.ScalarNode):
        if node.tag == "tag:yaml.org,2002:binary":
            return base64.b64decode(node.value).decode(errors="replace")
        return value(node.value) if node.tag in _TYPED else node.value
    entries: dict[str, Any] = {}
    for name, given in node.value:
        if (name.tag, name.value) == (_UNQUOTED, "<<"):  # it replaces the keys before it, too
            for merged in reversed(given.value if isinstance(given, yaml.SequenceNode) else [given]):
                entries |= _data(merged)
        else:
            entries[key(name.value) if name.tag in _TYPED else name.value] = _data(given)
    return entries
