"""The key `addons.localStorage`. It is no preset, since no chart installs it."""

from typing import ClassVar

from kubegen.inventory.types.freeform import Json
from kubegen.inventory.types.section import Section, key
from kubegen.inventory.types.values import Bool, LastingPath
from kubegen.support.tables import CONSTANTS


class LocalStorage(Section):
    """`true`, `false`, or a map, which turns it on."""

    shorthand: ClassVar[Json] = {"type": "boolean"}
    refused: ClassVar = dict.fromkeys(
        ("repository", "version", "values"), "No chart installs it. For its images, use `registries`."
    )

    enable: Bool | None = key(None, "Whether it runs.")
    path: LastingPath = key(CONSTANTS["localStorage"]["path"], "The folder for new volumes, on every node.")
    default: Bool = key(True, "Whether its StorageClass, `local-path`, is the cluster's default.")

    @classmethod
    def expand(cls, written: object) -> object:
        return {"enable": "true", **written} if isinstance(written, dict) else {"enable": written}
