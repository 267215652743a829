"""Defines the keys for manifests, charts and log-in."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

from pydantic import PlainValidator

from kubegen.inventory.sections.ssh import Seconds
from kubegen.inventory.types.freeform import Data, Json, resolve
from kubegen.inventory.types.section import Section, key
from kubegen.inventory.types.values import Bool, LocalPath, Many, Name, Pinned, SecretFile, Text, matching
from kubegen.support.tables import DEFAULTS

_repository = matching(
    r"(https?|oci)://[^\s@]+",
    "a repository",
    "Give an https:// or oci:// URL. A login goes into `credentialsFile`.",
)
_chart = matching(
    r"(oci://[^\s@]+/)?\w[\w.-]*", "a chart's name", "Give its name, an oci:// reference, or use `path`."
)

Word = Annotated[str, matching(r"(?s).*\S.*", "a name", "Give one; the API server stops without it.")]

# A manifest is objects, YAML text, files or `hostFile`. Only `attachments`, with the files, can tell which.
Manifest = Annotated[
    object,
    PlainValidator(
        lambda tree: resolve(tree, as_kubectl=True), json_schema_input_type=str | Json | list[str | Json]
    ),
]


Repository = Annotated[str, _repository]

# Charts and presets share these keys.
CREDENTIALS_FILE = key(None, "A secret file that holds `user:password` for the repository.")
VALUES_FILE = key(None, "A secret file with more values.")
CA = key(None, "A file with the repository's CA.")
NO_PASSWORD = dict.fromkeys(("username", "password"), "It would enter the Nix store. Use `credentialsFile`.")


class Chart(Section):
    refused: ClassVar[Mapping[str, str]] = NO_PASSWORD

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
    refused: ClassVar[Mapping[str, str]] = {
        "clientSecret": "Remove it: the API server needs no secret. "
        "For kubelogin, use `kubegen kubeconfig --oidc --client-secret-file FILE`."
    }

    issuer: Annotated[
        str, matching(r"https://[^\s?#@]+", "an issuer", "Give its https:// URL, as in its tokens.")
    ] = key(..., "The issuer's URL.")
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
