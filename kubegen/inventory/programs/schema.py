"""The tables as JSON Schema, so that editors complete what kubegen passes on."""

from typing import Any

from kubegen.inventory.programs import table
from kubegen.inventory.programs.table import Shape

Schema = dict[str, Any]

# Where each program's flags and fields stand: a section's name, and its key.
_FLAGS = {
    "ApiServer": "kube-apiserver",
    "ControllerManager": "kube-controller-manager",
    "Etcd": "etcd",
    "Kubelet": "kubelet",
    "Scheduler": "kube-scheduler",
}
_FIELDS = {"KubeProxy": "kube-proxy", "Kubelet": "kubelet", "Scheduler": "kube-scheduler"}


def add_to(schema: Schema) -> None:
    """Adds the names of every version. Others stay allowed: a version without a table may have them."""
    sections = schema["$defs"]
    for section, name in _FLAGS.items():
        flags: Schema = {flag: {} for program in table.every_version(name) for flag in program.flags}
        _key(sections[section], "extraArgs")["properties"] = flags
    for section, name in _FIELDS.items():
        fields = {key: shape for each in table.every_version(name) for key, shape in each.fields.items()}
        _key(sections[section], "settings")["properties"] = _of(fields)["properties"]
    releases = [program.table for program in table.every_version("kube-apiserver")]
    gates: Schema = {gate: {} for each in releases for gate in each["gates"]}
    _key(schema, "featureGates")["properties"] = gates
    plugins = sorted({plugin for each in releases for plugin in each["names"]["admission"]})
    for key in ("enable", "disable"):
        _key(sections["Admission"]["anyOf"][0], key)["items"] = {"examples": plugins}


def _key(section: Schema, name: str) -> Schema:
    found: Schema = section["properties"][name]
    return found


def _of(shape: Shape) -> Schema:
    """`null` removes a default."""
    if isinstance(shape, list):
        return {"type": ["array", "null"], "items": _of(shape[0])}
    if isinstance(shape, dict):
        inner = {name: _of(each) for name, each in shape.items()}
        entries = {"additionalProperties": inner["*"]} if "*" in inner else {"properties": inner}
        return {"type": ["object", "null"], **entries}
    if (kind := shape.removesuffix("?")) == "any":
        return {}
    kinds = {
        "bool": ["boolean"],
        "nanoseconds": ["string", "integer"],
        "quantity": ["string", "number"],
        "float32": ["number"],
        "float64": ["number"],
    }
    return {"type": [*kinds.get(kind, ["integer" if "int" in kind else "string"]), "null"]}
