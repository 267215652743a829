"""Write YAML, and change single values in a YAML or JSON text, with ruamel.yaml.

Every scalar is read as text and keeps its quotes, since Go's YAML tells text from numbers by them.
"""

import io
import json
import re
from collections import Counter
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

Keys = tuple[str | int, ...]  # the last may be a new key, or a list's length

# Every dialect reads these as text without quotes. To Go, `1e3`, `08` and `y` are not text.
_WORD = re.compile(
    r"(?i)(?!(y|n|yes|no|on|off|true|false|null)\Z)(--)?[a-z/][\w./=@+-]*(:[\w./=@+-]+)*|\d+(\.\d+){3}(/\d+)?",
    re.ASCII,
)
# ruamel.yaml would drop a byte order mark, a `---`, and the comments before it.
_HEADER = re.compile(r"\ufeff?(?:(?:---)?[ \t]*(?:#.*)?\n)*")


class _TextResolver(VersionedResolver):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        """Take every scalar for text, so that it is written back as it was. An empty one stays null."""
        return super().resolve(kind, value, (False, False) if kind is ScalarNode and value else implicit)


class _TextLoader(yaml.BaseLoader):
    def construct_scalar(self, node: Any) -> str:
        return "" if not node.style and node.value in ("null", "Null", "NULL", "~") else node.value


def load(text: str) -> Any:
    """Return maps, lists and text, in which null is empty text. Raise yaml.YAMLError for anything else."""
    return yaml.load(_without_tabs(text), _TextLoader)


def quoted(data: Any) -> Any:
    """Return `data` with quotes around all text that some reader would take for anything else."""
    if isinstance(data, dict):
        return {quoted(key): quoted(value) for key, value in data.items()}
    if isinstance(data, list):
        return [quoted(item) for item in data]
    return str(data) if _WORD.fullmatch(data) else DoubleQuotedScalarString(data)


def dump(data: object, *, indent_lists: bool = False) -> str:
    """Write `data`, whose text gets quotes only where YAML's syntax or `quoted` asks for them."""
    _library(indent_lists).dump(data, stream := io.StringIO())
    return stream.getvalue()


def assign(text: str, keys: Keys, value: object) -> str:
    """Set one value, or raise ValueError if another would change too. Spacing may change; comments stay."""
    wanted = _set(json.loads(json.dumps(load(text))), keys, value)  # in this copy, no alias shares a value
    source = text.replace("\r\n", "\n").removesuffix("\n") + "\n"
    body = _HEADER.sub("", source, count=1)
    with suppress(YAMLError, yaml.YAMLError):
        result = source.removesuffix(body) + _assign_in_body(body, keys, value)
        if load(result) == wanted:
            return result.replace("\n", "\r\n") if "\r\n" in text else result
    raise ValueError(f"{'.'.join(map(str, keys))} cannot be changed alone")


def _assign_in_body(body: str, keys: Keys, value: object) -> str:
    with suppress(json.JSONDecodeError):
        indent = re.search(r"\n([ \t]+)", body)
        data = _set(json.loads(body), keys, value)
        return json.dumps(data, indent=indent[1] if indent else None, ensure_ascii=False) + "\n"
    first_dash = re.search(r"(?m)^( *)- ", body)
    data = _set(_library().load(_without_tabs(body)), keys, quoted(value))
    result = dump(data, indent_lists=bool(first_dash and first_dash[1]))
    # The library ties comments to values, so those of a replaced value move to the end.
    lost = _comments(body) - _comments(result)
    return result + "".join(f"{comment}\n" for comment in lost.elements())


def _library(indent_lists: bool = False) -> YAML:
    library = YAML()
    library.Resolver, library.preserve_quotes, library.width = _TextResolver, True, 2**30
    if indent_lists:
        library.indent(sequence=4, offset=2)
    return library


def _set(data: Any, keys: Keys, value: object) -> Any:
    parent = reduce(getitem, keys[:-1], data)
    if isinstance(keys[-1], int):
        parent.append(value)
    else:
        parent[keys[-1]] = value
    return data


def _without_tabs(text: str) -> str:
    """Turn the tabs between values into spaces. Go takes them, and neither Python library does."""
    parts = _split_at_scalars(text) if "\t" in text else [text]
    return "".join(part if index % 2 else part.replace("\t", " ") for index, part in enumerate(parts))


def _split_at_scalars(text: str) -> list[str]:
    """Return the scalars at the odd indexes, and all that stands around them at the even ones."""
    tokens = yaml.scan(text.replace("\t", " "), yaml.BaseLoader)
    scalars: list[Any] = [token for token in tokens if isinstance(token, yaml.ScalarToken)]
    cuts = [mark.index for token in scalars for mark in (token.start_mark, token.end_mark)]
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]


def _comments(text: str) -> Counter[str]:
    gaps = _split_at_scalars(text.replace("\t", " "))[::2]
    return Counter(comment.rstrip() for gap in gaps for comment in re.findall("#.*", gap))
