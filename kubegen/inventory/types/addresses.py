"""Define field types for addresses, ranges, ports and endpoints."""

import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import ip_address, ip_interface
from typing import Annotated, TypeVar

from pydantic import AfterValidator

from kubegen.inventory.types.values import Invalid, Many, dns_name, scalar, shown, whole_number

IP = ipaddress.IPv4Address | ipaddress.IPv6Address
Interface = ipaddress.IPv4Interface | ipaddress.IPv6Interface
Range = ipaddress.IPv4Network | ipaddress.IPv6Network
Versioned = TypeVar("Versioned", bound=IP | Range)

_port = whole_number(1, 65535)


@dataclass(frozen=True)
class Endpoint:
    host: str | IP
    port: int | None = None


def any_address(value: str) -> IP:
    if "%" in value:
        raise Invalid(f"{shown(value)} has a zone", "Give an address that every node can reach, without `%`.")
    try:
        return ip_address(value)
    except ValueError:
        remedy = "Write it like 192.0.2.11 or 2001:db8::11, without leading zeros in IPv4."
        raise Invalid(f"{shown(value)} is not an IP address", remedy) from None


def address(value: str) -> IP:
    return reachable(any_address(value))


def reachable(ip: IP) -> IP:
    """Refuse an address by which one machine cannot reach another."""
    for kind, applies in (
        ("a loopback", ip.is_loopback),
        ("a link-local", ip.is_link_local),
        ("a multicast", ip.is_multicast),
        ("the unspecified", ip.is_unspecified),
        ("an IPv4-mapped", getattr(ip, "ipv4_mapped", None)),
    ):
        if applies:
            raise Invalid(f"{ip} is {kind} address", "Give one that other nodes and pods can reach.")
    return ip


def interface(value: str) -> Interface:
    host, slash, length = value.partition("/")
    ip = address(host)
    return ip_interface((ip.packed, whole_number(1, ip.max_prefixlen)(length) if slash else ip.max_prefixlen))


def source_range(value: str) -> Range:
    host, slash, length = value.partition("/")
    ip = any_address(host)
    prefix = whole_number(0, ip.max_prefixlen)(length) if slash else ip.max_prefixlen
    network = ip_interface((ip.packed, prefix)).network
    if network.network_address != ip:
        raise Invalid(f"{value} has host bits set", f"Did you mean {network}?")
    return network


def cluster_range(value: str) -> Range:
    if "/" not in value:
        raise Invalid(f"{shown(value)} is not a range", "Add a prefix length, as in 10.244.0.0/16.")
    address(value.partition("/")[0])
    return source_range(value)


def port_range(value: str) -> tuple[int, int]:
    first, dash, last = value.partition("-")
    low, high = _port(first.strip()), _port(last.strip() if dash else first)
    if low > high:
        raise Invalid(f"{value} runs backwards", f"Write {high}-{low}.")
    return low, high


def host(value: str) -> str | IP:
    return any_address(value) if ":" in value or re.fullmatch(r"[0-9.]+", value) else dns_name(value)


def subject_name(value: str) -> str | IP:
    return f"*.{dns_name(value[2:])}" if value.startswith("*.") else host(value)


def endpoint(value: str) -> Endpoint:
    rest = re.sub(r"^https://", "", value, flags=re.IGNORECASE).removesuffix("/")
    if "/" in rest:
        raise Invalid(f"{shown(value)} is not an endpoint", "Give a name, an address or https://host:port.")
    if match := re.fullmatch(r"\[(.*)\](?::(.*))?", rest) or re.fullmatch(r"([^:]*):([^:]*)", rest):
        return Endpoint(host(match[1]), None if match[2] is None else _port(match[2]))
    return Endpoint(host(rest))


def by_family(values: Iterable[Versioned]) -> dict[int, Versioned]:
    return {value.version: value for value in values}


def _one_per_family(values: tuple[Versioned, ...]) -> tuple[Versioned, ...]:
    seen: dict[int, Versioned] = {}
    for value in values:
        if value.version in seen:
            message = f"{seen[value.version]} and {value} are both IPv{value.version}"
            raise Invalid(message, "Give at most one for each family.")
        seen[value.version] = value
    return values


Address = Annotated[IP, scalar(address)]
AnyAddress = Annotated[IP, scalar(any_address)]
SourceRange = Annotated[Range, scalar(source_range)]
PortRange = Annotated[tuple[int, int], scalar(port_range)]
PerFamily = AfterValidator(_one_per_family)
Addresses = Annotated[Many[Address], PerFamily]
Interfaces = Annotated[Many[Annotated[Interface, scalar(interface)]], PerFamily]
Ranges = Annotated[Many[Annotated[Range, scalar(cluster_range)]], PerFamily]
