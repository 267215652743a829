"""Define the keys for manifests, charts, log-in and `addons`, to which each preset adds one more."""

from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import PlainValidator

from kubegen.inventory.sections.host import Seconds
from kubegen.inventory.types import values
from kubegen.inventory.types.freeform import Data, Json, data_map, resolve
from kubegen.inventory.types.section import Section, key
from kubegen.inventory.types.values import Bool, LastingPath, LocalPath, Many, Name, Pinned, SecretFile, Text
from kubegen.support.tables import CONSTANTS, DEFAULTS

if TYPE_CHECKING:
    from kubegen.inventory.sections.spec import Spec


_IF_NO_URL = "Give an https:// or oci:// URL. A login goes into `credentialsFile`."
Repository = Annotated[str, values.matching(r"(https?|oci)://[^\s@]+", "a repository", _IF_NO_URL)]
_issuer = values.matching(r"https://[^\s?#@]+", "an issuer", "Give its https:// URL, as in its tokens.")
_chart = values.matching(
    r"(oci://[^\s@]+/)?\w[\w.-]*", "a chart's name", "Give its name, an oci:// reference, or use `path`."
)

Word = Annotated[str, values.matching(r"(?s).*\S.*", "a name", "Give one; the API server stops without it.")]

# Charts and presets share these keys.
CREDENTIALS_FILE = key(None, "A secret file that holds `user:password` for the repository.")
VALUES_FILE = key(None, "A secret file with more values.")
CA = key(None, "A file with the repository's CA.")
NO_PASSWORD = dict.fromkeys(("username", "password"), "It would enter the Nix store. Use `credentialsFile`.")


def _objects(tree: object) -> object:
    return resolve(tree, as_kubectl=True)


def _policy(written: object) -> str | Json:
    return str(written) if isinstance(written, str) else data_map(written, as_kubectl=True)


# A manifest is objects, YAML text, files or `hostFile`. Only `attachments`, with the files, can tell which.
Manifest = Annotated[object, PlainValidator(_objects, json_schema_input_type=str | Json | list[str | Json])]
AuditPolicy = Annotated[str | Json, PlainValidator(_policy, json_schema_input_type=str | Json)]


class Chart(Section):
    refused = NO_PASSWORD

    repository: Repository | None = key(None, "A Helm repository or an OCI registry.")
    chart: Annotated[str, _chart] | None = key(
        None, "Its name there, by default the release's; or a whole oci:// reference."
    )
    version: Pinned | None = key(None, "The chart's version.")
    path: LocalPath | None = key(
        None, "A local chart inside the flake, in place of `repository`, `chart` and `version`."
    )
    credentials_file: SecretFile | None = CREDENTIALS_FILE
    ca: LocalPath | None = CA
    namespace: Name = key(
        DEFAULTS["chart"]["namespace"], "The release's namespace, which is created if missing."
    )
    values: Data = key({}, "The chart's values. Secrets belong in `valuesFile`.")
    values_file: SecretFile | None = VALUES_FILE
    needs: Many[Name] = key((), "Charts that must be ready first.")
    once: Bool = key(False, "Install it, then never touch it again.")
    crds_only: Bool = key(False, "Apply only its CRDs, and make no release.")
    timeout: Seconds = key(
        float(DEFAULTS["chart"]["timeout"]),
        "How long to wait for its hooks, and for it to be ready if another chart needs it.",
    )

    def source(self, release: str) -> tuple[str, str | None]:
        """Return the chart and its repository, as Helm takes them."""
        name = self.chart or release
        if self.repository and self.repository.startswith("oci://"):
            return f"{self.repository.rstrip('/')}/{name}", None
        return name, self.repository


class Oidc(Section):
    refused: ClassVar = {
        "clientSecret": "Remove it: the API server needs no secret. "
        "For kubelogin, use `kubegen kubeconfig --oidc --client-secret-file FILE`."
    }

    issuer: Annotated[str, _issuer] = key(..., "The issuer's URL.")
    client_id: Word = key(..., "The audience of the tokens.", alias="clientID")
    username_claim: Word = key(DEFAULTS["oidc"]["usernameClaim"], "The claim that names the user.")
    username_prefix: Text = key(DEFAULTS["oidc"]["usernamePrefix"], "A prefix for each user's name.")
    groups_claim: Text = key(DEFAULTS["oidc"]["groupsClaim"], "The claim that lists the groups.")
    groups_prefix: Text = key(
        DEFAULTS["oidc"]["groupsPrefix"],
        "A prefix for each group, so that no token can claim `system:masters`.",
    )
    admin_groups: Many[Text] = key((), "Groups, as the token names them, that become cluster-admin.")
    scopes: Many[Text] = key((), "More scopes for kubelogin to ask for.")
    ca: LocalPath | None = key(None, "A file with the issuer's CA, if the hosts do not trust it already.")


class _Switch(Section):
    shorthand = ("enable", "boolean")

    enable: Bool | None = key(None, "Whether it runs.")

    @classmethod
    def expand(cls, written: object) -> object:
        return {"enable": "true", **written} if isinstance(written, dict) else {"enable": written}


class PresetKeys(_Switch):
    refused = NO_PASSWORD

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

    refused = dict.fromkeys(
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
