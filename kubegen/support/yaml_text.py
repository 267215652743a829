"""Changes single values in a YAML or JSON text, and leaves every other byte as it is.

Loading and dumping it would lose comments, and the quotes by which Go's YAML tells text from numbers.
Every scalar is read as text.
"""

import copy
import json
import re
from typing import Any

import yaml

Keys = tuple[str | int, ...]

_WORD = re.compile(r"(?i)(?!(y|n|yes|no|on|off|true|false|null)$)(--)?[a-z][\w@./:+=-]*", re.ASCII)


class _Loader(yaml.BaseLoader):
    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        """An alias gets its own place in the text, not that of its anchor."""
        event = self.peek_event()  # type: ignore[no-untyped-call]
        node: Any = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent):
            node = copy.copy(node)
            node.start_mark, node.end_mark, node.flow_style = event.start_mark, event.end_mark, True
        return node


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        """Only what every dialect reads as text goes without quotes: to Go, `1e3`, `08` and `y` are not."""
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if _WORD.fullmatch(data) else '"')


_Dumper.add_representer(str, _Dumper.represent_str)


def dump(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, width=2**30)


def load(text: str) -> Any:
    """Raises yaml.YAMLError."""
    return yaml.load(_readable(text), _Loader)


def assign(text: str, keys: Keys, value: object) -> str:
    """The last of `keys` may be a new key, or a list's length. Raises ValueError if more would change."""
    wanted = inner = json.loads(json.dumps(load(text)))  # as a copy in which no two places share a value
    node: Any = yaml.compose(_readable(text), _Loader)
    *above, last = keys
    for key in above:
        inner, node = inner[key], node.value[key] if isinstance(key, int) else _entry(node, key)[1]
    if isinstance(last, int):
        inner.append(value)
        result = _appended(text, node, [value])
    elif last in inner:
        inner[last] = value
        result = _replaced(text, node, last, value)
    else:
        inner[last] = value
        result = _appended(text, node, {last: value})
    try:
        if load(result) == wanted:
            return result
    except yaml.YAMLError:
        pass
    raise ValueError(f"{'.'.join(map(str, keys))} cannot be changed alone")


def _readable(text: str) -> str:
    """Go takes a tab between words, and PyYAML does not. No position moves."""
    return text.replace("\t", " ")


def _entry(mapping: Any, key: str) -> Any:
    return [pair for pair in mapping.value if pair[0].value == key][-1]


def _replaced(text: str, mapping: Any, key: str, value: object) -> str:
    name, old = _entry(mapping, key)
    if mapping.flow_style:
        new = f"{json.dumps(key)}: {json.dumps(value)}"
    else:
        new = _block(text, {key: value}, name.start_mark.column)
    start: int = name.start_mark.index
    return text[:start] + new + text[_end(text, old) :]


def _appended(text: str, node: Any, more: object) -> str:
    if node.flow_style:
        at: int = _end(text, _last(node)) if node.value else node.end_mark.index - 1
        return text[:at] + (", " if node.value else "") + json.dumps(more)[1:-1] + text[at:]
    first = node.value[0]
    if isinstance(node, yaml.MappingNode):
        column: int = first[0].start_mark.column
    else:
        dash = text.rindex("-", 0, first.start_mark.index)
        column = dash - text.rfind("\n", 0, dash) - 1
    at = _end(text, node)
    at += len(re.split(r"[\r\n]", text[at:], maxsplit=1)[0])
    return text[:at] + _newline(text) + " " * column + _block(text, more, column) + text[at:]


def _block(text: str, value: object, column: int) -> str:
    return (_newline(text) + " " * column).join(dump(value).splitlines())


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _last(node: Any) -> Any:
    return node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]


def _end(text: str, node: Any) -> int:
    """A block's own mark lies beyond the comments and empty lines that follow it."""
    if isinstance(node, yaml.ScalarNode) or node.flow_style:
        return len(text[: node.end_mark.index].rstrip())
    return _end(text, _last(node))
