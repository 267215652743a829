"""Turn the tables into JSON Schema, so that editors complete what kubegen passes on."""

from kubegen.inventory.programs import table
from kubegen.inventory.programs.table import Shape
from kubegen.inventory.types.freeform import Json

# These sections hold each program's flags, and its fields.
_FLAGS = {
    "ApiServer": "kube-apiserver",
    "ControllerManager": "kube-controller-manager",
    "Etcd": "etcd",
    "Kubelet": "kubelet",
    "Scheduler": "kube-scheduler",
}
_FIELDS = {"KubeProxy": "kube-proxy", "Kubelet": "kubelet", "Scheduler": "kube-scheduler"}
_TYPES = {"bool": ["boolean"], "nanoseconds": ["string", "integer"], "quantity": ["string", "number"]}
_TYPES |= {"float32": ["number"], "float64": ["number"]}


def add_to(schema: Json) -> None:
    """Add the names of every version. Others stay allowed: a version without a table may have them."""
    sections = schema["$defs"]
    for section, name in _FLAGS.items():
        flags: Json = {flag: {} for program in table.every_version(name) for flag in program.flags}
        sections[section]["properties"]["extraArgs"]["properties"] = flags
    for section, name in _FIELDS.items():
        fields = dict(item for program in table.every_version(name) for item in program.fields.items())
        sections[section]["properties"]["settings"]["properties"] = _of(fields)["properties"]
    releases = [program.table for program in table.every_version("kube-apiserver")]
    gates: Json = {gate: {} for release in releases for gate in release["gates"]}
    schema["properties"]["featureGates"]["properties"] = gates
    plugins = sorted({plugin for release in releases for plugin in release["names"]["admission"]})
    for key in ("enable", "disable"):
        sections["Admission"]["anyOf"][0]["properties"][key]["items"] = {"examples": plugins}


def _of(shape: Shape) -> Json:
    """Return a shape's schema. It allows `null`, which removes a default."""
    if isinstance(shape, list):
        return {"type": ["array", "null"], "items": _of(shape[0])}
    if isinstance(shape, dict):
        inner = {name: _of(field) for name, field in shape.items()}
        entries = {"additionalProperties": inner["*"]} if "*" in inner else {"properties": inner}
        return {"type": ["object", "null"], **entries}
    if (kind := shape.removesuffix("?")) == "any":
        return {}
    return {"type": [*_TYPES.get(kind, ["integer" if "int" in kind else "string"]), "null"]}
