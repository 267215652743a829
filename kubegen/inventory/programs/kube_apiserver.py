"""List what stops the API server, in its flags, its audit policy and its admission settings."""

from kubegen.inventory.programs import common, grammar, rules
from kubegen.inventory.programs.reading import Reading, unknown
from kubegen.inventory.programs.rules import Below, Rule, check_values, distinct, gated, needs, when
from kubegen.inventory.programs.validators import between, like, not_negative, one_of, positive
from kubegen.inventory.types.values import DNS_NAME

_ENABLE, _DISABLE = "--enable-admission-plugins", "--disable-admission-plugins"
_OIDC = (
    "--oidc-issuer-url --oidc-client-id --oidc-ca-file --oidc-username-claim --oidc-username-prefix "
    "--oidc-groups-claim --oidc-groups-prefix --oidc-required-claim --oidc-signing-algs"
)
_SECURITY_API = r"pod-security\.admission\.config\.k8s\.io/v1(alpha1|beta1)?"
_KINDS = {
    "PodSecurity": (_SECURITY_API, "PodSecurityConfiguration"),
    "EventRateLimit": (r"eventratelimit\.admission\.k8s\.io/v1alpha1", "Configuration"),
}
_MODES = [f"admission.PodSecurity.defaults.{mode}" for mode in ("enforce", "audit", "warn")]
_LEVELS = one_of("privileged", "baseline", "restricted")
_SECURITY_VERSION = like(r"latest|v1\.(0|[1-9][0-9]*)", "latest or v1.36")
_STAGES = one_of("RequestReceived", "ResponseStarted", "ResponseComplete", "Panic")
_AUTHORIZERS = one_of("Node", "RBAC", "Webhook", "ABAC", "AlwaysAllow", "AlwaysDeny")
_ALGORITHMS = one_of(*(f"{kind}{bits}" for kind in ("RS", "ES", "PS") for bits in (256, 384, 512)))
_MEDIA_TYPES = one_of("", "application/json", "application/yaml", "application/vnd.kubernetes.protobuf")
_HSTS_DIRECTIVES = like(r"max-age=.*|includeSubDomains|preload", "max-age=3600")
_SECURITY, _LIMITS = "admission.PodSecurity", "admission.EventRateLimit.limits"


def _files(reading: Reading) -> None:
    """Replace the audit policy and each plug-in's settings by what the server reads of them."""
    program, files = reading.program, reading.program.table["files"]
    if "audit" in reading.values:
        reading.values["audit"] = reading.read_file(reading.values["audit"], files["audit"], ("audit",))
    settings, known = reading.values.get("admission", {}), program.table["names"]["admission"]
    enabled, disabled = (reading.get(name) or () for name in (_ENABLE, _DISABLE))
    runs = {"PodSecurity": "PodSecurity" not in disabled, "EventRateLimit": "EventRateLimit" in enabled}
    for name, data in list(settings.items()):
        at = ("admission", name)
        if name not in known:
            reading.warn(at, f"{program} has no such plug-in, and ignores this", unknown(name, known, {}))
        elif name in _KINDS and data is not None and runs[name]:
            settings[name] = reading.read_file(data, files[name], at, strict=name == "PodSecurity")
            group, kind = _KINDS[name]
            example = group.replace("\\", "").partition("(")[0]
            for field, validate in (("apiVersion", like(group, example)), ("kind", one_of(kind))):
                if settings[name] is not None and field not in data:
                    message = f"`{field}` is missing"
                    reading.stop(at, message, f"Add `apiVersion: {example}` and `kind: {kind}`.")
                check_values(f"admission.{name}.{field}", validate)(reading)
        elif name in _KINDS:
            del settings[name]


def _plugins(reading: Reading) -> None:
    enabled, disabled = (reading.get(name) or () for name in (_ENABLE, _DISABLE))
    for index, name in enumerate(enabled):
        if name in disabled:
            reading.stop((_ENABLE, index), f"{name} is both turned on and off", "Keep one of them.")
        has_settings = reading.has(f"admission.{name}") or reading.has("--admission-control-config-file")
        if name in ("EventRateLimit", "ImagePolicyWebhook") and not has_settings:
            remedy = f"Give them as `apiServer.admission.settings.{name}`."
            reading.stop((_ENABLE, index), f"{name} does not start without settings", remedy)


def _authorization(reading: Reading) -> None:
    modes = reading.get("--authorization-mode") or ()
    files = {"ABAC": "--authorization-policy-file", "Webhook": "--authorization-webhook-config-file"}
    for mode, flag in files.items():
        if mode in modes and not reading.get(flag):
            reading.stop("--authorization-mode", f"{mode} needs {flag}", "Set that too, or remove the mode.")
        elif reading.get(flag) and mode not in modes:
            reading.stop(flag, f"this needs the mode {mode}", f"Set `authorization-mode: Node,RBAC,{mode}`.")


def _oidc_pair(reading: Reading) -> None:
    given = [name for name in _OIDC.split() if reading.has(name)]
    if given and not (reading.get("--oidc-issuer-url") and reading.get("--oidc-client-id")):
        reading.stop(given[0], "this needs an issuer and a client id", "Use `apiServer.oidc`.")


def _apis(reading: Reading) -> None:
    """Refuse only an unknown group, since the server passes over an unknown version of a known one."""
    known = reading.program.table["names"]["apis"]
    groups = {"api", "v1", "apiextensions.k8s.io", "apiregistration.k8s.io"}
    groups |= {entry.partition("/")[0] for entry in known}
    for at, value in reading.find("--runtime-config.*"):
        api = str(at[-1])
        if api.partition("/")[0] not in groups:
            report = reading.stop if "/" in api else reading.warn
            report(at, f"{reading.program} has no API {api}", unknown(api, known, {}))
        with reading.at(at):
            grammar.boolean(value or "true")


def _audit_rules(reading: Reading) -> None:
    for at, entries in reading.find("audit.rules"):
        for index, rule in enumerate(item or {} for item in entries):
            if rule.get("nonResourceURLs") and (rule.get("resources") or rule.get("namespaces")):
                reading.stop((*at, index), "a rule is for resources or for other URLs", "Make it two rules.")
            for resource in (item or {} for item in rule.get("resources", ())):
                if resource.get("resourceNames") and not resource.get("resources"):
                    reading.stop((*at, index), "`resourceNames` needs `resources`", "Add them.")


def _node_port(reading: Reading) -> None:
    port = reading.get("--kubernetes-service-node-port")
    first, last = reading.get("--service-node-port-range")
    if port and not first <= port <= last:
        remedy = f"Give one from {first} to {last}."
        reading.stop("--kubernetes-service-node-port", f"{port} is not a NodePort", remedy)


def _requests(reading: Reading) -> None:
    names = ("--max-requests-inflight", "--max-mutating-requests-inflight")
    if reading.get("--enable-priority-and-fairness") and not any(map(reading.get, names)):
        reading.stop(names[0], f"this and {names[1]} cannot both be zero", "Raise one of them.")


def _audit_backend(name: str) -> list[Rule]:
    flag = f"--audit-{name}"
    return [
        check_values(f"{flag}-mode", one_of("batch", "blocking", "blocking-strict")),
        check_values(f"{flag}-version", one_of("audit.k8s.io/v1")),
        check_values(f"{flag}-truncate-max-event-size", positive),
        Below(f"{flag}-truncate-max-event-size", f"{flag}-truncate-max-batch-size", or_equal=True),
        when(
            lambda reading: reading.get(f"{flag}-mode") == "batch",
            check_values(f"{flag}-batch-buffer-size {flag}-batch-max-size", positive),
            needs(f"{flag}-batch-throttle-enable", f"{flag}-batch-throttle-qps"),
            needs(f"{flag}-batch-throttle-enable", f"{flag}-batch-throttle-burst"),
        ),
    ]


RULES: list[Rule] = [
    *common.SERVER,
    _files,
    rules.listed(f"{_ENABLE} {_DISABLE} --admission-control", "admission", "admission plug-in"),
    rules.excludes("--admission-control", f"{_ENABLE} {_DISABLE}"),
    _plugins,
    check_values(" ".join(_MODES), _LEVELS),
    *(check_values(f"{mode}-version", _SECURITY_VERSION) for mode in _MODES),
    check_values(f"{_SECURITY}.exemptions.namespaces", like(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", "kube-system")),
    *(distinct(f"{_SECURITY}.exemptions.{name}") for name in ("namespaces", "usernames", "runtimeClasses")),
    rules.required("admission.EventRateLimit", "limits"),
    rules.required(_LIMITS, "type", "qps", "burst"),
    check_values(f"{_LIMITS}.type", one_of("Server", "Namespace", "User", "SourceAndObject")),
    check_values(f"{_LIMITS}.qps {_LIMITS}.burst {_LIMITS}.cacheSize", positive),
    # Auditing
    check_values("audit.apiVersion", one_of("audit.k8s.io/v1")),
    check_values("audit.kind", one_of("Policy")),
    rules.required("audit.rules", "level"),
    check_values("audit.rules.level", one_of("None", "Metadata", "Request", "RequestResponse")),
    check_values("audit.omitStages audit.rules.omitStages", _STAGES),
    check_values("audit.rules.nonResourceURLs", like(r"\*|/[^*]*\*?", "/healthz or /api/*")),
    check_values("audit.rules.resources.group", like(rf"\*|{DNS_NAME}", "apps")),
    _audit_rules,
    check_values("--audit-log-format", one_of("json", "legacy")),
    check_values("--audit-log-maxage --audit-log-maxbackup --audit-log-maxsize", not_negative),
    *_audit_backend("log"),
    when(lambda reading: reading.get("--audit-webhook-config-file"), *_audit_backend("webhook")),
    # Authentication and authorization
    check_values("--authorization-mode", _AUTHORIZERS),
    distinct("--authorization-mode"),
    rules.excludes("--authorization-config", "--authorization-mode --authorization-webhook-config-file"),
    _authorization,
    rules.excludes("--authentication-config", _OIDC),
    _oidc_pair,
    check_values("--oidc-issuer-url", like(r"https://[^\s?#@]+", "https://login.example.org")),
    check_values("--oidc-signing-algs", _ALGORITHMS),
    check_values("--service-account-issuer", like(r".+", "https://api.example.org")),
    distinct("--service-account-issuer"),
    check_values(
        "--service-account-jwks-uri", like(r"|https://.+", "https://api.example.org/openid/v1/jwks")
    ),
    check_values(
        "--service-account-max-token-expiration", lambda span: span and between(3600, 2**32, "s")(span)
    ),
    # Serving
    check_values("--max-requests-inflight --max-mutating-requests-inflight", not_negative),
    check_values("--min-request-timeout --livez-grace-period --request-timeout", not_negative),
    check_values("--storage-initialization-timeout --shutdown-delay-duration", not_negative),
    check_values("--shutdown-watch-termination-grace-period", not_negative),
    check_values("--goaway-chance", between(0, 0.02)),
    check_values("--apiserver-count", positive),
    check_values("--endpoint-reconciler-type", one_of("", "lease", "master-count", "none")),
    check_values("--storage-backend", one_of("", "etcd3")),
    check_values("--storage-media-type", _MEDIA_TYPES),
    check_values("--watch-cache-sizes", like(r"[^#]+#[0-9]+", "pods#0")),
    check_values("--etcd-servers-overrides", like(r"[^#/]*/[^#/]+#[^#]+", "/events#https://192.0.2.31:2379")),
    check_values("--cors-allowed-origins", like(r".*(\^|//).*(\$|:).*", "//example\\.org(:|$)")),
    check_values("--strict-transport-security-directives", _HSTS_DIRECTIVES),
    gated("--peer-ca-file --peer-advertise-ip --peer-advertise-port", "UnknownVersionInteroperabilityProxy"),
    needs("--emulation-forward-compatible", "--emulated-version"),
    needs("--runtime-config-emulation-forward-compatible", "--emulated-version"),
    Below("--coordinated-leadership-renew-deadline", "--coordinated-leadership-lease-duration"),
    Below("--coordinated-leadership-retry-period", "--coordinated-leadership-renew-deadline"),
    _node_port,
    _requests,
    _apis,
]
