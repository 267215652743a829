"""Gives today's classes and functions the old names of their members and parameters."""

import re
from collections.abc import Callable, Mapping
from functools import wraps
from types import ModuleType
from typing import Any

_ENTRY = re.compile(r"(?P<top>\w+)(?:\.(?P<member>\w+))?(?:\((?P<parameter>\w*)\))?")


def restore(module: ModuleType, entries: Mapping[str, str], resolve: Callable[[str], Any]) -> None:
    for old, new in entries.items():
        if not (entry := _ENTRY.fullmatch(old)) or not (entry["member"] or entry["parameter"]):
            continue
        top = getattr(module, entry["top"])
        if entry["parameter"]:
            owner, name = (
                (top, entry["member"] or "__init__") if isinstance(top, type) else (module, entry["top"])
            )
            setattr(owner, name, _also_taking(getattr(owner, name), entry["parameter"], new))
        else:
            setattr(top, entry["member"], _Alias(new, resolve, is_method=entry["parameter"] == ""))


class _Alias:
    def __init__(self, new: str, resolve: Callable[[str], Any], *, is_method: bool):
        self.new, self.resolve, self.is_method = new, resolve, is_method

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None and not self.is_method:
            return self
        if ":" not in self.new:
            return getattr(owner if instance is None else instance, self.new)
        function = self.resolve(self.new)
        return function.__get__(instance, owner) if self.is_method else function(instance)


def _also_taking(function: Callable[..., Any], old: str, new: str) -> Callable[..., Any]:
    """It takes either name. Its signature shows the released one, which callers may count on."""
    import inspect  # --help does without it

    @wraps(function)
    def renaming(*arguments: Any, **keywords: Any) -> Any:
        if old in keywords:
            keywords[new] = keywords.pop(old)
        return function(*arguments, **keywords)

    signature = inspect.signature(function)
    shown = [each.replace(name=old) if each.name == new else each for each in signature.parameters.values()]
    vars(renaming)["__signature__"] = signature.replace(parameters=shown)
    return renaming
