"""Say which version of Kubernetes or etcd may follow which."""

import re
from enum import Enum, auto
from typing import NamedTuple


class Version(NamedTuple):
    """A version names a release line, and leaves the patch level out."""

    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"

    @property
    def next(self) -> "Version":
        return Version(self.major, self.minor + 1)


class Skew(Enum):
    DOWNGRADE = auto()
    SKIPS_MINOR = auto()


def minor_version(text: str) -> Version | None:
    found = re.search(r"([0-9]+)\.([0-9]+)", text)
    return Version(int(found[1]), int(found[2])) if found else None


def skew(running: Version, wanted: Version) -> Skew | None:
    """Return why a program at `wanted` cannot take over the data that `running` has written."""
    if wanted < running:
        return Skew.DOWNGRADE
    return Skew.SKIPS_MINOR if wanted > running.next else None
