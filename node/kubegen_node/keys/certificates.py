"""Implement `kubegen-certificates`, which reads what the node's servers present, and warn of expiry."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from kubegen_node import files, process
from kubegen_node.process import Refusal


@dataclass(frozen=True)
class Settings:
    key_dir: Path
    days: int
    servers: dict[str, str]


def main(settings: Settings, *arguments: str) -> dict[str, str] | None:
    if arguments == ("served",):
        return served(settings)
    if arguments != ("check",):
        raise Refusal("usage: kubegen-certificates served | check")
    stored = (file for pattern in ("[!.]*.pem", "[!.]*/**/*.pem") for file in settings.key_dir.glob(pattern))
    certificates = {str(file): files.read(file) for file in stored if not file.name.endswith("-key.pem")}
    certificates |= {f"What {name} serves": pem for name, pem in served(settings).items()}
    lines = []
    for name, pem in certificates.items():
        shown = process.output(
            "openssl", "x509", "-noout", "-dates", "-dateopt", "iso_8601", stdin=pem.encode()
        )
        dates = [datetime.fromisoformat(line.partition("=")[2]) for line in shown.splitlines()]
        if dates and is_expiring(dates[0], dates[1], datetime.now(UTC), settings.days):
            lines.append(f"{name} is valid only until {dates[1]:%F %R} UTC.")
    if lines:
        raise Refusal("\n".join([*lines, "Run `kubegen keys renew`, then `kubegen keys push`."]))
    return None


def is_expiring(start: datetime, end: datetime, now: datetime, days: int) -> bool:
    """A short-lived certificate gets no warning before the last third of its life."""
    return end - now <= min(timedelta(days), (end - start) / 3)


def served(settings: Settings) -> dict[str, str]:
    """Return the certificate of each server that answers. OpenSSL shows it even if the server refuses us."""
    shown = {
        name: process.output("timeout", "5", "openssl", "s_client", "-connect", address)
        for name, address in settings.servers.items()
    }
    pattern = re.compile(r"(?s)-{5}BEGIN CERTIFICATE.*?END CERTIFICATE-{5}")
    return {name: found[0] for name, text in shown.items() if (found := pattern.search(text))}
