"""Run the schema over the tree, and turn pydantic's findings into located problems."""

from contextlib import suppress
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from kubegen.inventory.reader.source import KeyPath, Source, suggest
from kubegen.inventory.sections.node import NodeEntry, NodeSettings, Pool
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.types.freeform import value_at
from kubegen.inventory.types.section import Section
from kubegen.inventory.types.values import Invalid, shown


def validate(source: Source, model: type[Spec]) -> Spec:
    """Type the inventory. Report what is refused and leave it out, so that later checks see the rest."""
    tree: Any = source.root
    while True:
        try:
            return model.model_validate(tree)
        except ValidationError as error:
            findings = error.errors(include_url=False)
        if tree is source.root:
            for finding in findings:
                _report(source, model, finding)
            tree = _copy(tree)
        for path in {_entry(tree, _path(finding)) for finding in findings}:
            if path:
                value_at(tree, path[:-1], {}).pop(path[-1], None)
            else:
                tree["name"] = "unnamed"  # The top level requires only this key.
            source.drop(path or ("name",))


def _path(finding: ErrorDetails) -> KeyPath:
    return tuple(key for key in finding["loc"] if key != "[key]")


def _report(source: Source, model: type[Spec], finding: ErrorDetails) -> None:
    path, context = _path(finding), finding.get("ctx", {})
    match finding["type"]:
        case "value_error" if isinstance(error := context["error"], Invalid):
            source.error((*path, *error.inside), str(error), error.remedy)
        case "extra_forbidden":
            source.error(path, *_unknown(_section_at(model, path[:-1]), str(path[-1])))
        case "missing":
            source.error(path, "this key is required", f"Add `{path[-1]}:` with a value.")
        case "dict_type":
            source.error(path, f"expected a map, not {shown(finding['input'])}", "Write `name: value` lines.")
        case "too_long":
            source.error(path, "the list is too long", f"Give at most {context['max_length']}.")
        case "too_short":
            source.error(path, "the list is empty", "Give at least one, or remove the key.")
        case _:
            source.error(path, finding["msg"], "`kubegen schema` describes every key.")


def _unknown(section: type[Section], key: str) -> tuple[str, str]:
    if key in section.refused:
        return "not supported", section.refused[key]
    if issubclass(section, Spec) and key in NodeSettings.field_names():
        return "this is a node setting", "Move it under `defaults`, a pool or a node."
    if issubclass(section, NodeSettings):
        for owner, place in ((NodeEntry, "a node"), (Pool, "a pool")):
            if key in owner.field_names():
                return f"only {place} can have this key", f"Move it under {place}."
    return "unknown key", suggest(key, section.field_names())


def _section_at(section: type[Section], path: KeyPath) -> type[Section]:
    keys = (key for key in path if isinstance(key, str))
    for key in keys:
        annotation = section.model_fields[section.field_names()[key]].annotation
        if get_origin(annotation) is dict:
            next(keys)
        section = section_in(annotation) or section
    return section


def section_in(annotation: Any) -> type[Section] | None:
    with suppress(TypeError):
        if issubclass(annotation, Section):
            return annotation  # type: ignore[no-any-return]
    return next(filter(None, map(section_in, get_args(annotation))), None)


def _copy(tree: Any) -> Any:
    """Copy a tree so that no two places share a value, as an alias and its anchor do."""
    if isinstance(tree, dict):
        return {key: _copy(value) for key, value in tree.items()}
    return [_copy(item) for item in tree] if isinstance(tree, list) else tree


def _entry(tree: Any, path: KeyPath) -> KeyPath:
    """Return the innermost map entry on `path` that is not inside a list."""
    for depth, key in enumerate(path):
        if not isinstance(tree, dict) or key not in tree:
            return path[:depth]
        tree = tree[key]
    return path
