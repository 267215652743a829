"""What runs in the cluster: manifests, charts, and the presets built on them."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

from pydantic import PlainValidator

from kubegen.inventory.sections.ssh import Seconds
from kubegen.inventory.types.freeform import Data, Json, resolve
from kubegen.inventory.types.section import Section, key
from kubegen.inventory.types.values import (
    Bool,
    Domain,
    HostPath,
    LocalPath,
    Many,
    Name,
    Text,
    matching,
    scalar,
)

_repository = matching(
    r"(https?|oci)://[^\s@]+", "a repository", "Give an https:// or oci:// URL, no password."
)
_chart = matching(
    r"(oci://[^\s@]+/)?\w[\w.-]*", "a chart's name", "Give its name, an oci:// reference, or use `path`."
)
_pinned = matching(r"v?[0-9]+\.[0-9]+\.[0-9]+([-+][\w.+-]+)?", "one version", "Pin it, like 1.2.3.")

Pinned = Annotated[str, scalar(_pinned)]
# Objects, YAML text, files or `hostFile`; `attachments` tells them apart, since it needs the files for that.
Manifest = Annotated[
    object,
    PlainValidator(
        lambda tree: resolve(tree, octal=True), json_schema_input_type=str | Json | list[str | Json]
    ),
]


class Chart(Section):
    repository: Annotated[str, scalar(_repository)] | None = key(
        None, "A Helm repository or an OCI registry."
    )
    chart: Annotated[str, scalar(_chart)] | None = key(
        None, "Its name there, by default the release's; or a whole oci:// reference."
    )
    version: Pinned | None = key(None, "The chart's version.")
    path: LocalPath | None = key(None, "A local chart inside the flake, in place of those three.")
    namespace: Name = key("default", "Made when missing.")
    values: Data = key({}, "They enter the Nix store.")
    values_file: HostPath | None = key(None, "More values, such as secret ones, on each control plane.")
    needs: Many[Name] = key((), "Charts that must be ready first.")
    once: Bool = key(False, "Install it, then never touch it again.")
    timeout: Seconds = key(300.0, "For its hooks, and for it to be ready when another needs it.")


class Preset(Section):
    """`true`, `false`, or a map, which turns it on."""

    shorthand: ClassVar[Json] = {"type": "boolean"}

    enable: Bool | None = key(None, "Whether it runs.")
    version: Pinned | None = key(None, "Another version of the chart than the tested one.")
    values: Data = key({}, "Merged into the preset's values.")

    @classmethod
    def expand(cls, written: object) -> object:
        return {"enable": "true", **written} if isinstance(written, dict) else {"enable": written}


class Dashboard(Preset):
    host: Domain | None = key(None, "The name of its Ingress; none is made without one.")


class Addons(Section):
    coredns: Bool = key(True, "`false` leaves DNS to you.")
    cilium: Preset = key(Preset, "Settings for `network.cni: cilium`.")
    traefik: Preset = key(Preset, "An ingress controller on ports 80 and 443 of the nodes.")
    dashboard: Dashboard = key(Dashboard, "Headlamp.")
    metrics_server: Preset = key(Preset, "For `kubectl top` and autoscaling.")


class Oidc(Section):
    refused: ClassVar[Mapping[str, str]] = {"clientSecret": "Remove it: the API server needs no secret."}

    issuer: Annotated[
        str, scalar(matching(r"https://[^\s?#@]+", "an issuer", "Give its https:// URL, as in its tokens."))
    ] = key(..., "The issuer's URL.")
    client_id: Text = key(..., "The audience of the tokens.", alias="clientID")
    username_claim: Text = key("sub", "The claim that names the user.")
    username_prefix: Text = key("oidc:", "Put before each user's name.")
    groups_claim: Text = key("groups", "The claim that lists the groups.")
    groups_prefix: Text = key("oidc:", "Put before each group, so that no token can claim `system:masters`.")
    admin_groups: Many[Text] = key((), "Groups, as the token names them, that become cluster-admin.")
    scopes: Many[Text] = key((), "More scopes for kubelogin to ask for.")
    ca: LocalPath | None = key(None, "A file with the issuer's CA, if the hosts do not trust it already.")
