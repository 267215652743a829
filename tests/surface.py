"""What a version of kubegen offers. tests/fixtures/README.md says how a release's is recorded with this."""

import ast
import importlib
import inspect
import json
import pkgutil
from collections.abc import Iterator

import click

import kubegen
from kubegen.cli import main
from kubegen.inventory import json_schema  # the released path, since this also runs on a release


def commands(command: click.Command = main, path: str = "kubegen") -> Iterator[str]:
    yield path
    for parameter in command.params:
        if isinstance(parameter, click.Option):
            yield from (f"{path} {flag}" for flag in parameter.opts)
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def inventory_keys() -> set[str]:
    schema = json_schema()

    def under(part: object, prefix: str) -> Iterator[str]:
        if not isinstance(part, dict):
            return
        part = part | schema["$defs"][part["$ref"].rpartition("/")[2]] if "$ref" in part else part
        for key, inner in part.get("properties", {}).items():
            yield prefix + key
            yield from under(inner, f"{prefix}{key}.")
        for inner in (*part.get("anyOf", ()), part.get("items")):
            yield from under(inner, prefix)
        yield from under(part.get("additionalProperties"), f"{prefix}*.")

    return set(under(schema, ""))


def python_names() -> Iterator[str]:
    """Each public name that a module defines, and each public member of its classes."""
    for found in pkgutil.walk_packages(kubegen.__path__, "kubegen."):
        if found.name.startswith("kubegen._"):
            continue
        module = importlib.import_module(found.name)
        body = ast.parse(inspect.getsource(module)).body
        names = [*getattr(module, "__all__", ()), *_defined(body)]
        for node in body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                names += (f"{node.name}.{member}" for member in _defined(node.body))
        yield from (f"{found.name}:{name}" for name in names)


def _defined(body: list[ast.stmt]) -> Iterator[str]:
    for node in body:
        targets = getattr(node, "targets", None) or filter(None, [getattr(node, "target", None)])
        assigned = (each.id for target in targets for each in ast.walk(target) if isinstance(each, ast.Name))
        names = [getattr(node, "name", "_"), *assigned]
        yield from (name for name in names if not name.startswith("_") and len(name) > 1)


def parameters(name: str) -> list[str] | None:
    """Those of a function or class: `x` is required, `x=` is not, and after `*` they are keywords.

    Anything else has None. Raises ImportError or AttributeError for a name that is not there.
    """
    module, _, path = name.partition(":")
    top, _, member = path.partition(".")
    value = getattr(importlib.import_module(module), top)
    if member:
        if any(member in vars(each).get("__annotations__", ()) for each in value.__mro__):
            return None
        value = getattr(value, member)
    if not (inspect.isfunction(value) or inspect.ismethod(value) or inspect.isclass(value)):
        return None
    if hasattr(value, "model_rebuild"):
        value.model_rebuild()  # a section has no signature before its first use
    try:
        found = inspect.signature(value).parameters.values()
    except ValueError:  # it has a built-in type's constructor
        return None
    spelt = [(each.kind, each.name + "=" * (each.default is not each.empty)) for each in found]
    positional = [word for kind, word in spelt if kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD]
    keywords = [word for kind, word in spelt if kind == inspect.Parameter.KEYWORD_ONLY]
    return [*positional, "*", *keywords] if keywords else positional


if __name__ == "__main__":
    signatures = {name: parameters(name) for name in sorted(python_names())}
    python = {name: None if words is None else " ".join(words) for name, words in signatures.items()}
    everything = {"commands": sorted(commands()), "inventory": sorted(inventory_keys()), "python": python}
    print(json.dumps(everything, indent=1))
