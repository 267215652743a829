"""Define field types. Each reads a scalar's text as its author meant it, or says how to write it."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Annotated, Any, TypeVar

from pydantic import GetPydanticSchema
from pydantic_core.core_schema import no_info_before_validator_function, no_info_plain_validator_function

from kubegen.inventory.reader.document import is_blank, is_null
from kubegen.inventory.reader.source import KeyPath, suggest
from kubegen.secrecy import censored

T = TypeVar("T")

DNS_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
DNS_NAME = rf"{DNS_LABEL}(?:\.{DNS_LABEL})*"
HOST_AND_PORT = rf"({DNS_NAME}|\[[0-9a-f:]+\])(:[0-9]{{1,5}})?"
# An editor's YAML parser gives types to unquoted text, so the JSON Schema must let those through.
ANY_SCALAR = {"type": ["string", "number", "boolean"]}
_LOOKED_AT = 4096


class Invalid(ValueError):
    """A value cannot be used. `inside` leads to the culprit within a list or map."""

    def __init__(self, message: str, remedy: str, inside: KeyPath = ()):
        super().__init__(message)
        self.remedy = remedy
        self.inside = inside


def shown(value: object) -> str:
    """Quote a value for an error message."""
    if isinstance(value, str):
        return repr(censored(value[:_LOOKED_AT])[:120])
    return "a list" if isinstance(value, list) else "a map"


def text(value: object) -> str:
    if isinstance(value, str):
        return str(value)
    remedy = "Give one value."
    if isinstance(value, list | dict) and any(re.match(r"[0-9a-fA-F]*:", str(item)) for item in value):
        remedy += " Text in brackets or ending in a colon, as IPv6 addresses may, needs quotes."
    raise Invalid(f"expected text, not {shown(value)}", remedy)


def scalar(parse: Callable[[str], object], schema: dict[str, Any] = ANY_SCALAR) -> Any:
    """Return the annotation for a field that `parse` reads from text."""
    core = no_info_plain_validator_function(lambda value: parse(text(value)))
    return GetPydanticSchema(lambda _source, _handler: core.copy(), lambda _core, _handler: schema.copy())


def before(convert: Callable[[Any], object]) -> Any:
    """Do as `BeforeValidator` does, without its slow look at the function's signature for every field."""
    return GetPydanticSchema(
        lambda source, handler: no_info_before_validator_function(convert, handler(source))
    )


def pattern_parser(pattern: str, what: str, remedy: str) -> Callable[[str], str]:
    def parse(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise Invalid(f"{shown(value)} is not {what}", remedy)
        return value

    return parse


def matching(pattern: str, what: str, remedy: str) -> Any:
    return scalar(pattern_parser(pattern, what, remedy))


def choice(*choices: str) -> Any:
    def parse(value: str) -> str:
        if value not in choices:
            raise Invalid(f"{shown(value)} is not one of {', '.join(choices)}", suggest(value, choices))
        return value

    return scalar(parse, {"enum": list(choices)})


def whole_number(low: int, high: int) -> Callable[[str], int]:
    def parse(value: str) -> int:
        if not (re.fullmatch(r"[0-9]{1,12}", value) and low <= int(value) <= high):
            raise Invalid(f"{shown(value)} is out of range", f"Give a whole number from {low} to {high}.")
        return int(value)

    return parse


def number(low: int, high: int) -> Any:
    return scalar(whole_number(low, high), {"type": "integer", "minimum": low, "maximum": high})


def boolean(value: str) -> bool:
    if value.lower() not in ("true", "yes", "on", "false", "no", "off"):
        raise Invalid(f"{shown(value)} is neither true nor false", "Write true or false.")
    return value.lower() in ("true", "yes", "on")


def dns_label(value: str) -> str:
    if re.fullmatch(DNS_LABEL, value):
        return value
    remedy = "Use at most 63 lower-case letters, digits and inner hyphens."
    if re.fullmatch(DNS_LABEL, value.lower()):
        remedy = f"Write it in lower case, as Kubernetes will: {value.lower()}."
    elif re.fullmatch(DNS_NAME, value.lower()):
        first, _, rest = value.lower().partition(".")
        remedy = f"Call it {first}; a node takes the rest as `domain: {rest}`."
    raise Invalid(f"{shown(value)} is not a DNS label", remedy)


def dns_name(value: str) -> str:
    name = value.lower().removesuffix(".")
    if len(name) > 180 or not re.fullmatch(DNS_NAME, name) or name.rpartition(".")[2].isdigit():
        raise Invalid(f"{shown(value)} is not a DNS name", "Write it like api.example.org.")
    return name


def host_path(value: str) -> str:
    """Parse an absolute path on a node. Mount units and impermanence cannot carry the excluded characters."""
    if not re.fullmatch(r"/[^\x00-\x1f\x7f\\\"'%]*(?<! )", value) or ".." in value.split("/"):
        remedy = "Give an absolute path without `..`, quotes, `%` or backslashes."
        raise Invalid(f"{shown(value)} is not a usable path on a node", remedy)
    if not value.strip("/."):
        raise Invalid("the root folder cannot be used", "Name a folder below it.")
    return str(PurePosixPath("/" + value.lstrip("/")))


def secret_file(value: str) -> str:
    """Parse an absolute path on the nodes, or the relative path of an encrypted file."""
    if value.startswith("/"):
        return host_path(value)
    if not re.fullmatch(r"[^\x00-\x1f:=]+", value):  # It may be the secret itself, so it is not quoted.
        message = "this is not a file's path"
        raise Invalid(message, "Name an encrypted file, or an absolute path on the hosts.")
    return value


def lasting_path(value: str) -> str:
    path = host_path(value)
    if re.search(r"\s", path):
        raise Invalid(f"{shown(path)} has a space", "systemd cannot load credentials from such a path.")
    if re.match(r"/(run|tmp|dev|proc|sys|var/run|var/tmp|nix/store)(/|$)", path):
        message = f"{path} is emptied at boot or readable by everyone"
        raise Invalid(message, "Choose a folder on a disk, such as /var/lib/kubegen/keys or /persist.")
    return path


def recipient(value: str) -> str:
    """Return the public key without its comment."""
    key = r"age1[0-9a-z]{58,}|ssh-(ed25519|rsa) [A-Za-z0-9+/]{68,}=*"
    if match := re.fullmatch(f"({key})( .*)?", value.strip()):
        return match[1]
    # The value is not quoted, since it may be a private key that was pasted by mistake.
    raise Invalid("this is not a public key that age can use", "Give age1…, ssh-ed25519 … or ssh-rsa ….")


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _without_gaps(value: object) -> object:
    for index, item in enumerate(items := as_list(value)):
        if is_null(item) or is_blank(item):
            raise Invalid("the list has an empty item", "Remove it; quote `null` if it is text.", (index,))
    return items


def _one_or_many(core: Any, handler: Any) -> dict[str, Any]:
    many = handler(core)
    return {"anyOf": [many["items"], many]}


Text = Annotated[str, scalar(str)]
Bool = Annotated[bool, scalar(boolean, {"enum": [True, False, "yes", "no", "on", "off"]})]
Port = Annotated[int, number(1, 65535)]
Name = Annotated[str, scalar(dns_label)]
_pinned = matching(r"v?[0-9]+\.[0-9]+\.[0-9]+([-+][\w.+-]+)?", "one version", "Pin it, like 1.2.3.")
Pinned = Annotated[str, _pinned]
Domain = Annotated[str, scalar(dns_name)]
HostPath = Annotated[str, scalar(host_path)]
SecretFile = Annotated[str, scalar(secret_file)]
LastingPath = Annotated[str, scalar(lasting_path)]
LocalPath = Annotated[str, matching(r"[^\x00]+", "a path", "Give a path, relative to the inventory.")]
Many = Annotated[tuple[T, ...], before(_without_gaps), GetPydanticSchema(None, _one_or_many)]
