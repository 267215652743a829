"""Write Python values as Nix text, in nixpkgs-fmt's layout. Nothing else turns a value into Nix."""

import math
import re
import sys
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network

_WIDTH = 80
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
_KEYWORDS = frozenset(("assert", "else", "if", "in", "inherit", "let", "or", "rec", "then", "with"))
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t", "${": "\\${"}
_NEEDS_ESCAPE = re.compile(r'[\\"\n\r\t]|\$\{')
_TEXT_LIKE = (str, IPv4Address, IPv6Address, IPv4Network, IPv6Network)


@dataclass(frozen=True)
class Path:
    """This becomes a path literal, relative to the file that holds it."""

    relative: str


@dataclass(frozen=True)
class Package:
    """This becomes an attribute of `pkgs`."""

    attribute: str


def dumps(value: object, indent: int = 0) -> str:
    """Format `value` as a Nix expression with sorted keys. Its later lines are indented by `indent`."""
    match value:
        case _ if isinstance(value, _TEXT_LIKE):
            return _string(str(value))
        case None:
            return "null"
        case bool():
            return "true" if value else "false"
        case int() | float():
            return _number(value)
        case dict():
            bindings = [_binding(key, value[key], indent + 2) for key in sorted(value)]
            flat = indent > 0 and not any(isinstance(item, dict) and item for item in value.values())
            return _block("{", bindings, "}", indent, inline=flat)
        case list() | tuple():
            flat = not any(isinstance(item, dict | list | tuple) for item in value)
            return _block("[", [_item(item, indent + 2) for item in value], "]", indent, inline=flat)
        case Path(relative):
            if re.fullmatch(r"[\w.+-]+(/[\w.+-]+)*", relative, re.ASCII):
                return relative if relative.startswith("../") else f"./{relative}"
            return f"(./. + {_string('/' + relative)})"
        case Package(attribute):
            return ".".join(["pkgs", *map(name, attribute.split("."))])
    raise TypeError(f"Nix has no counterpart of {type(value).__name__}")


@lru_cache(maxsize=1024)
def name(key: str) -> str:
    return key if _IDENTIFIER.fullmatch(key) and key not in _KEYWORDS else _string(key)


def _string(text: str) -> str:
    if "\0" in text:
        raise ValueError("a Nix string cannot hold NUL")
    return f'"{_NEEDS_ESCAPE.sub(lambda match: _ESCAPES[match[0]], text)}"'


def _number(number: float) -> str:
    if isinstance(number, int):
        if abs(number) >= 2**63:
            raise ValueError(f"{number} is too large for Nix")
        return str(number)
    if not math.isfinite(number) or 0 < abs(number) < sys.float_info.min:
        raise ValueError(f"Nix has no literal for {number}")
    digits, e, exponent = repr(number).partition("e")
    return f"{digits if '.' in digits else digits + '.0'}{e}{exponent}"


def _binding(key: str, value: object, indent: int) -> str:
    path = [name(key)]
    while isinstance(value, dict) and len(value) == 1:
        ((key, value),) = value.items()
        path.append(name(key))
    return f"{'.'.join(path)} = {dumps(value, indent)};"


def _item(value: object, indent: int) -> str:
    text = dumps(value, indent)
    return f"({text})" if text.startswith("-") else text


def _block(opening: str, parts: list[str], closing: str, indent: int, *, inline: bool) -> str:
    line = " ".join([opening, *parts, closing])
    if not parts or (inline and indent + len(line) <= _WIDTH and "\n" not in line):
        return line
    margin = " " * indent
    return "".join([opening, "\n", *(f"{margin}  {part}\n" for part in parts), margin, closing])
