"""Read values as Go does, by the types in the tables. A duration becomes its seconds."""

import csv
import json
import re
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from kubegen.inventory.types.addresses import port_range
from kubegen.inventory.types.freeform import ONE_PAIR_EACH, THRESHOLDS
from kubegen.inventory.types.values import Invalid, shown

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
_SPAN = rf"({_NUMBER})({'|'.join(_SECONDS)})"
_FACTORS = {
    **{unit: 1000.0**power for power, unit in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)},
    **{f"{unit}i": 1024.0**power for power, unit in enumerate("KMGTPE", 1)},
}
_TRUTH = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True)
_TRUTH |= dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False)
_WHOLE = re.compile(r"u?int[0-9]*")


def boolean(text: str) -> bool:
    if text not in _TRUTH:
        raise Invalid(f"{shown(text)} is neither true nor false", "Write true or false.")
    return _TRUTH[text]


def duration(text: str) -> float:
    if not re.fullmatch(rf"[-+]?(0|({_SPAN})+)", text):
        raise Invalid(f"{shown(text)} is not a duration", "Write it like 90s or 1h30m; there are no days.")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, text))
    if seconds >= 2**63 / 1e9:
        raise Invalid(f"{text} is too long", "Give at most 290 years.")
    return -seconds if text.startswith("-") else seconds


def quantity(text: str) -> float:
    match = re.fullmatch(rf"([-+]?{_NUMBER})(?:([eE][-+]?[0-9]{{1,2}})|(\w*))", text)
    if not match or (match[3] or "") not in _FACTORS:
        raise Invalid(f"{shown(text)} is not a quantity", "Write it like 100m, 500Mi or 2Gi.")
    return float(match[1] + (match[2] or "")) * _FACTORS[match[3] or ""]


def address(text: str) -> str:
    try:
        return str(ip_address(text))
    except ValueError:
        raise Invalid(f"{shown(text)} is not an IP address", "Write it like 0.0.0.0 or 127.0.0.1.") from None


def _fitting(number: int, kind: str) -> int:
    bits = int(kind.partition("int")[2] or 64)
    low, high = (0, 2**bits - 1) if kind.startswith("u") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    if not low <= number <= high:
        raise Invalid(f"{number} is out of range", f"Give a whole number from {low} to {high}.")
    return number


def _whole(text: str, kind: str) -> int:
    """Parse an integer with Go's prefixes, so that a leading zero means octal."""
    try:
        number = int(re.sub(r"^([-+]?)0(?=[0-9])", r"\g<1>0o", text if text.isascii() else ""), 0)
    except ValueError:
        remedy = "Write it in digits, with no unit."
        with suppress(Invalid):
            remedy = f"Write it with no unit: {quantity(text):.0f}."
        raise Invalid(f"{shown(text)} is not a whole number", remedy) from None
    return _fitting(number, kind)


def real(text: str) -> float:
    if not re.fullmatch(rf"[-+]?{_NUMBER}([eE][-+]?[0-9]{{1,2}})?", text):
        raise Invalid(f"{shown(text)} is not a number", "Write it like 0.5.")
    return float(text)


def _items(text: str) -> list[str]:
    return next(csv.reader([text.replace("\n", " ")]), [])


def _pair(item: str, sign: str = "=") -> dict[str, str]:
    name, separator, value = item.partition(sign)
    if not separator:
        raise Invalid(f"{shown(item)} has no value", f"Write a map, or `name{sign}value`.")
    return {name.strip(): value.strip()}


def _pairs(text: str, sign: str = "=") -> dict[str, str]:
    return {name: value for item in text.split(",") if item for name, value in _pair(item, sign).items()}


def _gates(text: str) -> dict[str, bool]:
    """Parse feature gates. Some programs take the name of their own component before each."""
    return {name.removeprefix("kube:"): boolean(value) for name, value in _pairs(text).items()}


def _urls(text: str) -> list[str]:
    for url in (urls := [item.strip() for item in text.split(",")]):
        with suppress(ValueError):
            parts = urlsplit(url)
            if parts.scheme in ("unix", "unixs"):
                continue
            if parts.scheme in ("http", "https") and parts.port is not None and not parts.path:
                continue
        raise Invalid(f"{shown(url)} is not a URL with a port", "Write it like http://127.0.0.1:2381.")
    return urls


def _origins(text: str) -> list[str]:
    for origin in (origins := [item.strip() for item in text.split(",")]):
        if origin != "*" and not re.match(r"(https?|unixs?)://", origin):
            raise Invalid(f"{shown(origin)} is not an origin", "Write * or a URL.")
    return origins


def _modules(text: str) -> list[dict[str, Any]]:
    levels = _pairs(text).items()
    return [{"filePattern": pattern, "verbosity": _whole(level, "uint31")} for pattern, level in levels]


def _ports(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"([0-9]{1,5})\+([0-9]{1,5})", text):
        text = f"{match[1]}-{int(match[1]) + int(match[2])}"
    return port_range(text)


_FLAGS: dict[str, Callable[[str], Any]] = {
    "bool": boolean,
    "duration": duration,
    "quantity": quantity,
    "ip": lambda text: text and address(text.strip()),
    "float32": real,
    "float64": real,
    "Level": lambda text: _whole(text, "uint31"),
    "pattern=N,...": _modules,
    "portRange": lambda text: _ports(text) if text else None,
    "stringArray": lambda text: [text],
    **dict.fromkeys(("stringSlice", "Strings", "UniqueStrings"), _items),
    "int32Slice": lambda text: [_whole(item, "int32") for item in text.split(",")],
    "mapStringString": _pairs,
    "UniqueURLs": _urls,
}
# These flags have another grammar than that of their type.
_NAMED: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(ONE_PAIR_EACH, _pair),
    **dict.fromkeys(THRESHOLDS, lambda text: _pairs(text, "<")),
    "cors": _origins,
    "feature-gates": _gates,
    "reserved-memory": lambda text: [_reservation(item) for item in text.split(";")] if text else [],
    "runtime-config": lambda text: _pairs(re.sub(r"(^|,)([^=,]+)(?=,|$)", r"\1\2=true", text)),
}


def _reservation(text: str) -> dict[str, Any]:
    node, colon, limits = text.partition(":")
    if not colon:
        raise Invalid(f"{shown(text)} is not a reservation", "Write it like 0:memory=1Gi.")
    amounts = {name: quantity(amount) for name, amount in _pairs(limits).items()}
    return {"numaNode": _whole(node, "uint31"), "limits": amounts}


def flag(name: str, kind: str, text: str) -> Any:
    if _WHOLE.fullmatch(kind):
        return _whole(text, kind)
    return (_NAMED.get(name) or _FLAGS.get(kind, str))(text)


def field(kind: str, value: object) -> Any:
    """Parse a scalar of a configuration file."""
    kind = kind.removesuffix("?")
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    match kind, value:
        case ("any", _) | ("bool", bool()) | ("string" | "base64", str()):
            return value
        case "duration" | "nanoseconds", str(text):
            return duration(text)
        case "nanoseconds", int(number) if is_number:
            return number / 1e9
        case "quantity", _ if is_number or isinstance(value, str):
            return quantity(str(value))
        case "float32" | "float64", _ if is_number:
            return value
        case _, int(number) | float(number) if is_number and _WHOLE.fullmatch(kind) and number % 1 == 0:
            return _fitting(int(number), kind)
    wanted, remedy = _expectation(kind, value)
    raise Invalid(f"expected {wanted}, not {described(value)}", remedy)


def described(value: object) -> str:
    if isinstance(value, str):
        return f"the text {shown(value)}"
    return shown(value) if isinstance(value, list | dict) else json.dumps(value)


def _expectation(kind: str, value: object) -> tuple[str, str]:
    """Return what a field of this type holds, and how to write that in place of `value`."""
    if kind == "bool":
        return "true or false", "Write true or false, without quotes. Here `yes` and `no` are text."
    if kind in ("duration", "nanoseconds"):
        return "a duration", "Write it with its unit, like 90s or 1h30m."
    numbers = {"quantity": "a quantity", "float32": "a number", "float64": "a number"}
    number = "a whole number" if _WHOLE.fullmatch(kind) else numbers.get(kind)
    remedy = "Write it in digits, without quotes." if number else "Put quotes around it."
    return number or "text", "Give one value." if isinstance(value, list | dict) else remedy
