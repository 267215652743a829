"""Read YAML as kubectl and Helm do. `kubegen render` uses it for manifests and values too.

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
    """Return what a scalar without quotes means. Raise ValueError if JSON cannot hold it."""
    scalar = _parse_scalar(text)
    if isinstance(scalar, float) and scalar.is_integer() and abs(scalar) < 2**63:
        return int(Decimal(repr(scalar)))  # JSON writes 1e3 as 1000, which fits an integer's field.
    return scalar


def key(text: str) -> str:
    """Return the name that a key without quotes gets: `on` becomes "true", and `0x10` becomes "16"."""
    scalar = _parse_scalar(text)
    if scalar is None:
        raise ValueError("a key cannot be null")
    if isinstance(scalar, float):
        return _format_float(scalar)
    return scalar if isinstance(scalar, str) else json.dumps(scalar)


def load(data: bytes | str) -> list[Any]:
    """Return each document's data, or raise a ValueError that never quotes the text."""
    with suppress(ValueError):
        return [json.loads(data)]
    try:
        return [_construct(node) for node in yaml.compose_all(data, _Composer)]
    except (yaml.YAMLError, RecursionError, TypeError):
        raise ValueError("this is not YAML that JSON can hold") from None


def _parse_scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if _NOT_FINITE.fullmatch(text):
        raise ValueError("JSON has no such number")
    digits = text if text[0] == "." else text.replace("_", "")
    for base, pattern in _BASES.items():
        if match := pattern.fullmatch(digits):
            sign, rest = (part for part in match.groups() if part is not None)
            if -(2**63) <= (number := int(sign + rest, base)) < 2 ** (63 if sign else 64):
                return number
    with suppress(ValueError):
        if _FLOAT.fullmatch(digits.replace("_", "")) and math.isfinite(real := float(digits)):
            return real
    return text


def _format_float(number: float) -> str:
    """Write the number as Go does, with the fewest digits that tell one 32-bit float from the next."""
    single = struct.pack("f", number)
    texts = (f"{number:.{digits}e}" for digits in range(9))
    shortest = next(text for text in texts if struct.pack("f", float(text)) == single)
    return f"{Decimal(shortest):f}" if -4 <= int(shortest.partition("e")[2]) < 6 else shortest


class _Composer(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    def resolve(self, kind: type[yaml.Node], _text: object, implicit: Any) -> str:
        return _UNQUOTED if kind is yaml.ScalarNode and implicit[0] else "!"


def _construct(node: yaml.Node) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return list(map(_construct, node.value))
    if isinstance(node, yaml.ScalarNode):
        if node.tag == "tag:yaml.org,2002:binary":
            return base64.b64decode(node.value).decode(errors="replace")
        return value(node.value) if node.tag in _TYPED else node.value
    entries: dict[str, Any] = {}
    for name, child in node.value:
        if (name.tag, name.value) == (_UNQUOTED, "<<"):  # It replaces the keys before it, too.
            for merged in reversed(child.value if isinstance(child, yaml.SequenceNode) else [child]):
                entries |= _construct(merged)
        else:
            entries[key(name.value) if name.tag in _TYPED else name.value] = _construct(child)
    return entries
