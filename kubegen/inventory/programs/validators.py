"""Define the validators that the rules apply to single values."""

import re
from collections.abc import Callable
from typing import Any

from kubegen.inventory.programs.reading import unknown
from kubegen.inventory.types.values import Invalid, shown

Validator = Callable[[Any], object]
"""A validator raises `Invalid` for a value that stops the program."""


def between(low: float, high: float = float("inf"), unit: str = "") -> Validator:
    def validate(value: float) -> None:
        if not low <= value <= high:
            span = f"at least {low:.12g}{unit}"
            span = span if high == float("inf") else f"{low:.12g}{unit} to {high:.12g}{unit}"
            raise Invalid(f"{value:.12g}{unit} is out of range", f"Give {span}.")

    return validate


def positive(value: float) -> None:
    if value <= 0:
        raise Invalid("this must be more than zero", "Raise it, or remove it.")


def not_negative(value: float) -> None:
    if value < 0:
        raise Invalid("this must not be negative", "Raise it, or remove it.")


def one_of(*choices: str) -> Validator:
    def validate(value: str) -> None:
        if value not in choices:
            raise Invalid(f"{shown(value)} is not a choice here", unknown(value, filter(None, choices), {}))

    return validate


def like(pattern: str, example: str) -> Validator:
    def validate(value: str) -> None:
        if not re.fullmatch(pattern, value):
            raise Invalid(f"{shown(value)} cannot be used here", f"Write it like {example}.")

    return validate


def never(remedy: str) -> Validator:
    def validate(value: object) -> None:
        if value:
            raise Invalid("this does not work", remedy)

    return validate
