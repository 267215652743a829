"""Defines the keys under `addons`. Each file in `kubegen.addons` adds one more, for its preset."""

from typing import TYPE_CHECKING, ClassVar

from kubegen.inventory.sections.workloads import CA, CREDENTIALS_FILE, NO_PASSWORD, VALUES_FILE, Repository
from kubegen.inventory.types.freeform import Data
from kubegen.inventory.types.section import Section, key
from kubegen.inventory.types.values import Bool, LastingPath, LocalPath, Pinned, SecretFile
from kubegen.support.tables import CONSTANTS

if TYPE_CHECKING:
    from kubegen.inventory.sections.spec import Spec


class _Switch(Section):
    shorthand: ClassVar = ("enable", "boolean")

    enable: Bool | None = key(None, "Whether it runs.")

    @classmethod
    def expand(cls, written: object) -> object:
        return {"enable": "true", **written} if isinstance(written, dict) else {"enable": written}


class PresetKeys(_Switch):
    refused: ClassVar = NO_PASSWORD

    version: Pinned | None = key(None, "Another version of the chart than the tested one.")
    repository: Repository | None = key(None, "Another place that has the chart, such as a mirror.")
    credentials_file: SecretFile | None = CREDENTIALS_FILE
    ca: LocalPath | None = CA
    values: Data = key({}, "Merged into the preset's values.")
    values_file: SecretFile | None = VALUES_FILE

    def is_on(self, spec: "Spec") -> bool:
        return bool(self.enable)


# This is no preset, since no chart installs it.
class LocalStorage(_Switch):
    """`true`, `false`, or a map, which turns it on."""

    refused: ClassVar = dict.fromkeys(
        ("repository", "version", "values"), "No chart installs it. For its images, use `registries`."
    )

    path: LastingPath = key(CONSTANTS["localStorage"]["path"], "The folder for new volumes, on every node.")
    default: Bool = key(True, "Whether its StorageClass, `local-path`, is the cluster's default.")


class Addons(Section):
    coredns: Bool = key(True, "Whether to install CoreDNS. With `false`, you provide the cluster's DNS.")
    load_balancer: Bool | None = key(None, "Gives LoadBalancer Services the nodes' own addresses.")
    local_storage: LocalStorage = key(LocalStorage, "Volumes in a folder on each node.")

    def presets(self) -> dict[str, PresetKeys]:
        return {name: value for name, value in self.given().items() if isinstance(value, PresetKeys)}
