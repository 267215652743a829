"""Leaves out of the generated options whatever the modules' defaults already say."""

from typing import Any

from kubegen.inventory.types.freeform import Json


class Verbatim(dict[str, Any]):
    """This marks the user's own data, in which an empty value or `null` means something."""


def pruned(values: Json) -> Json:
    """Drop what is unset, false or empty. Numbers and text stay, whatever they are."""
    inner = ((key, pruned(value) if type(value) is dict else value) for key, value in values.items())
    return {key: value for key, value in inner if value or type(value) in (int, float, str)}
