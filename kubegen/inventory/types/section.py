"""Define what every map in the inventory shares: camel case, `null`, `x-` keys, and how levels merge."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, create_model, model_validator
from pydantic.alias_generators import to_camel
from pydantic.json_schema import SkipJsonSchema

from kubegen.inventory.reader.document import is_blank, is_null
from kubegen.inventory.types.values import Invalid, as_list, before, shown, text

T = TypeVar("T")
S = TypeVar("S", bound="Section")

# No YAML text can hold a NUL, so no user can write this key.
_REMOVED = "\0removed"


def key(default: object, description: str, **constraints: Any) -> Any:
    """Declare a key of a section. `...` makes it required; a class stands for its empty instance."""
    if isinstance(default, type) and issubclass(default, BaseModel):
        empty = default.model_construct()  # Sections are frozen, so one serves all.
        return Field(default_factory=lambda: empty, description=description, **constraints)
    if default == {}:
        return Field(default_factory=dict, description=description, **constraints)
    return Field(default, description=description, **constraints)


def _loosen(schema: dict[str, Any], section: type["Section"]) -> None:
    schema["type"] = ["object", "null"]
    schema["patternProperties"] = {"^(x-|<<$)": {}}
    required = schema.get("required", ())
    for name, field in schema["properties"].items():
        if name not in required:
            notes = {key: field.pop(key) for key in ("description", "default") if key in field}
            field.pop("title", None)
            schema["properties"][name] = {**notes, "anyOf": [field, {"type": "null"}]}
    if section.shorthand:
        whole = schema.copy()
        schema.clear()
        schema["anyOf"] = [whole, {"type": section.shorthand[1]}]


class Section(BaseModel):
    """A section has fixed keys. A blank value counts as absent; `null` also undoes an earlier level."""

    model_config = ConfigDict(
        alias_generator=cache(to_camel),
        extra="forbid",
        frozen=True,
        defer_build=True,
        json_schema_extra=_loosen,
    )
    # People may try these keys here. Each comes with the reason for refusing it.
    refused: ClassVar[Mapping[str, str]] = {}
    # One value may stand for the map. It then belongs to this key, and has one of these JSON types.
    shorthand: ClassVar[tuple[str, str | list[str]] | None] = None

    removed: SkipJsonSchema[frozenset[str]] = key(frozenset(), "The keys that were `null`.", alias=_REMOVED)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, written: object) -> object:
        if is_blank(written) or is_null(written):
            return {}
        written = cls.expand(written)
        if not isinstance(written, dict):
            example = next(iter(cls.field_names()))
            raise Invalid(f"expected a map, not {shown(written)}", f"Give it keys, such as `{example}:`.")
        given = {key: value for key, value in written.items() if not key.startswith("x-")}
        empty = {key for key, value in given.items() if is_blank(value) or is_null(value)}
        if empty := empty and empty & cls.field_names().keys():
            removed = {key for key in empty if is_null(given[key])}
            return {key: given[key] for key in given if key not in empty} | {_REMOVED: removed}
        return given

    @classmethod
    def expand(cls, written: object) -> object:
        """Return the map that a shorthand stands for."""
        if cls.shorthand is None:
            return written
        name, kinds = cls.shorthand
        is_short = isinstance(written, str) or (isinstance(written, list) and "array" in kinds)
        return {name: written} if is_short else written

    @classmethod
    @cache
    def field_names(cls) -> dict[str, str]:
        """Map each key, as it is written, to the name of its field."""
        fields = cls.model_fields.items()
        return {field.alias or to_camel(name): name for name, field in fields if name != "removed"}

    def given(self) -> dict[str, Any]:
        """Return the values that are not None, by their keys as they are written."""
        values = ((written, getattr(self, name)) for written, name in self.field_names().items())
        return {written: value for written, value in values if value is not None}


def extended(section: type[S], *bases: type[Section], **keys: Any) -> type[S]:
    """Return a subclass of the same name with more keys: those of `bases`, and `name=(type, key)`."""
    parents: Any = (*reversed(bases), section)
    subclass: type[S] = create_model(section.__name__, __base__=parents, __doc__=section.__doc__, **keys)
    return subclass


def retyped(section: type[S], **types: Any) -> type[S]:
    """Return a subclass in which these keys have other types, but the same place and description."""
    keys: dict[str, Any] = {}
    for name, annotation in types.items():
        field = section.model_fields[name]
        is_section = isinstance(field.get_default(call_default_factory=True), Section)
        keys[name] = annotation, key(annotation, field.description or "") if is_section else field
    return extended(section, **keys)


def merge(earlier: T, later: Any) -> T:
    """Merge maps, and otherwise let `later` win. In a free map `None` stays, to mean "removed"."""
    result: Any = later
    if isinstance(earlier, Section) and isinstance(later, Section):
        fields = type(earlier).model_fields
        update = {
            name: merge(getattr(earlier, name), getattr(later, name))
            for name in later.model_fields_set
            if name in fields and name != "removed"
        }
        for key in later.removed:
            if name := type(earlier).field_names().get(key):
                update[name] = fields[name].get_default(call_default_factory=True)
        result = earlier.model_copy(update=update) if update else earlier
    elif isinstance(earlier, dict) and isinstance(later, dict):
        result = earlier | {key: merge(earlier.get(key), value) for key, value in later.items()}
    return result  # type: ignore[no-any-return]


def listed_as_map(split: Callable[[str], tuple[str, str]], *, repeatable: bool) -> Callable[[object], object]:
    """Return a converter from a list of `key=value` items, or one such item, to a map."""

    def convert(written: object) -> object:
        if isinstance(written, dict):
            return written
        result: dict[str, list[str]] = {}
        for index, item in enumerate(as_list(written)):
            try:
                key, value = split(text(item))
                if key in result and not repeatable:
                    raise Invalid(f"{key} is both {result[key][0]!r} and {value!r}", "Keep one.")
            except Invalid as error:
                raise Invalid(str(error), error.remedy, (index,)) from None
            result.setdefault(key, []).append(value)
        return result if repeatable else {key: values[0] for key, values in result.items()}

    return convert


def _or_listed(core: Any, handler: Any) -> dict[str, Any]:
    return {"anyOf": [handler(core), {"type": ["array", "string"], "items": {"type": "string"}}]}


MapOrList = GetPydanticSchema(None, _or_listed)
Removable = Annotated[T | None, before(lambda value: None if is_null(value) else value)]
