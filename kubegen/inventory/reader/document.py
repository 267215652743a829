"""Read YAML into a tree that keeps each scalar's text and each entry's line.

PyYAML only tokenises. Its constructors would apply YAML 1.1's types (`no` is false, `1.30` is 1.3) and
let a repeated key win silently, so the tree is built here, from its events.
"""

import codecs
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import yaml

from kubegen.errors import KubegenError, Problem
from kubegen.inventory.reader.limits import BYTES_PER_VALUE, MAX_VALUES, Budget
from kubegen.secrecy import Public

MAX_BYTES = 8 * 2**20
MAX_DEPTH = 48
TOO_MANY = (
    f"with their aliases expanded, the inventory and its files hold more than {MAX_VALUES:,} values",
    "Use `defaults` and pools in place of aliases, and a chart for what is large.",
)


class Plain(str):
    """This scalar was written without quotes, so the field that reads it decides what it means."""

    __slots__ = ()


class _PlainPublic(Plain, Public):
    __slots__ = ()


class Map(dict[str, Any]):
    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str | int, int] = {}
        self.quoted: set[str] = set()
        """These keys are text, whoever reads them."""
        self.merged_over: dict[str, Any] = {}
        """A `<<` gives these to the keys before it. YAML ignores that, but kubectl and Helm do not."""


class Seq(list[Any]):
    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str | int, int] = {}


class KeyIsNoText(Problem):
    """A list or a map stands where a key should, as when `{{ name }}` has no quotes."""


Tree: TypeAlias = Map | Seq | str

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_SURROGATE_PAIR = re.compile(rb"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")
_NO_BREAK_SPACE = re.compile(r" *(-|[\w.-]+:)?\xa0")
_PUBLIC = "!public"
_CORE_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq")}


def is_blank(value: object) -> bool:
    return isinstance(value, Plain) and not value


def is_null(value: object) -> bool:
    return isinstance(value, Plain) and value in ("null", "Null", "NULL", "~")


def line_of(tree: Any, path: Sequence[str | int]) -> int:
    line = 1
    for key in path:
        line, tree = tree.lines[key], tree[key]
    return line


def read(
    data: bytes, file: Path, budget: Budget | None = None, tags: Iterable[str] = ()
) -> tuple[list[Tree], list[Problem]]:
    """Return the documents in `data`, and the problems that did not stop the reading. Ignore `tags`."""
    if len(data) > MAX_BYTES:
        message = f"the file is larger than {MAX_BYTES >> 20} MiB"
        raise KubegenError(message, "Use pools with `count` to shorten it.", file, 1)
    if data.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
        # JSON writes one character beyond U+FFFF as two escapes, which YAML refuses.
        data = _SURROGATE_PAIR.sub(lambda m: json.loads(b'"%s"' % m[1]).encode() if m[1] else m[0], data)
    builder = _Builder(yaml.parse(data, _LOADER), file, budget or Budget(), {*_CORE_TAGS, _PUBLIC, *tags})
    try:
        return builder.documents(), builder.problems
    except yaml.reader.ReaderError as error:
        remedy = "Save it as UTF-8, without control characters. UTF-16 needs a byte order mark."
        line = data.count(b"\n", 0, error.position) + 1
        raise KubegenError(f"this cannot be read as text: {error.reason}", remedy, file, line) from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, data, file) from None


def _syntax_error(error: yaml.MarkedYAMLError, data: bytes, file: Path) -> KubegenError:
    """Name the likely cause. No message quotes a value, an alias or a tag, since each may be a password."""
    lines = re.split(r"\r\n?|\n", data.decode("utf-8-sig", "replace").rstrip("\r\n"))
    number = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    line = lines[number - 1]
    if re.match(r" *\t", line):
        return KubegenError("this line is indented with a tab", "YAML indents with spaces.", file, number)
    if at := next((at for at, text in enumerate(lines, 1) if text.startswith("<" * 7 + " ")), 0):
        return KubegenError("a merge has left a conflict here", "Keep what you want of both sides.", file, at)
    if line.startswith("```"):
        return KubegenError("this is Markdown's fence, not YAML", "Remove both ``` lines.", file, number)
    # The parser may stumble only some lines further on.
    for at in range(number, 0, -1):
        if _NO_BREAK_SPACE.match(lines[at - 1]):
            message = "this line has a no-break space, as in text copied from a web page"
            return KubegenError(message, "Replace it with a plain space.", file, at)
    remedy = "Check the indentation, and put quotes around text that holds `: `, `#` or brackets."
    if re.search(r"::\s*($|[,\]}#])|\]:\d", line):
        remedy = "Put the IPv6 address in quotes."
    elif error.context and error.context_mark and error.context_mark.line + 1 < number:
        remedy = f"The trouble may start on line {error.context_mark.line + 1}. {remedy}"
    return KubegenError(f"not valid YAML: {error.problem}", remedy, file, number)


class _Builder:
    def __init__(self, events: Iterator[Any], file: Path, budget: Budget, tags: set[str]):
        self.events = events
        self.tags = tags
        self.file = file
        self.problems: list[Problem] = []
        # An alias costs nothing here but is walked in full later, so it counts with its size and height.
        self.anchors: dict[str, tuple[Tree, int, int]] = {}
        self.budget = budget
        self.deepest = 0

    def documents(self) -> list[Tree]:
        starts = (event for event in self.events if isinstance(event, yaml.DocumentStartEvent))
        trees = [self.value(next(self.events), 0) for _ in starts]
        return [tree for tree in trees if not is_blank(tree)]

    def value(self, event: Any, depth: int) -> Tree:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, depth)
        values_before, deepest_before, self.deepest = self.budget.values, self.deepest, depth
        self.count(event, 1, depth)
        if event.tag == _PUBLIC and not isinstance(event, yaml.ScalarEvent):
            self.report(event, f"{_PUBLIC} marks one value, not a list or map", "Put it before each value.")
        elif event.tag and event.tag not in self.tags:
            self.report(event, "this line has an unknown tag", "Remove it, or quote text that starts with !.")
        tree: Tree
        if isinstance(event, yaml.ScalarEvent):
            tree = self.scalar(event)
        elif isinstance(event, yaml.MappingStartEvent):
            tree = self.mapping(depth + 1)
        else:
            tree = self.sequence(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = (tree, self.budget.values - values_before, self.deepest - depth)
        self.deepest = max(self.deepest, deepest_before)
        return tree

    def alias(self, event: Any, depth: int) -> Tree:
        if event.anchor not in self.anchors:
            remedy = "Define its anchor above, outside this value; or quote text that starts with *."
            raise KubegenError("the alias on this line names nothing", remedy, self.file, _line(event))
        tree, size, height = self.anchors[event.anchor]
        self.count(event, size, depth + height)
        return tree

    def scalar(self, event: Any) -> str:
        text: str = event.value
        self.budget.values += len(text) // BYTES_PER_VALUE
        if "\0" in text:
            self.report(event, "text cannot hold a NUL character", "Remove the \\0.")
        if event.tag == _PUBLIC:
            return Public(text) if event.style else _PlainPublic(text)
        is_plain = event.tag != "tag:yaml.org,2002:str" and (event.tag or not event.style)
        return Plain(text) if is_plain else text

    def sequence(self, depth: int) -> Seq:
        result = Seq()
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            result.lines[len(result)] = _line(event)
            result.append(self.value(event, depth))
        return result

    def mapping(self, depth: int) -> Map:
        result = Map()
        inherited: list[Map] = []
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key = self.value(event, depth)
            value = self.value(next(self.events), depth)
            if not isinstance(key, str):
                message = "a key must be text, not a list or map"
                self.problems.append(KeyIsNoText(message, "Put quotes around it.", self.file, _line(event)))
            elif key == "<<" and isinstance(key, Plain):
                inherited += (maps := self.merged(event, value))
                for other in reversed(maps):
                    result.merged_over |= {name: other[name] for name in other if name in result}
            elif key in result:
                message = f"{key!r} is given twice, here and on line {result.lines[key]}"
                self.report(event, message, "Rename one, or merge the two.")
            else:
                result[str(key)] = value
                result.lines[key] = _line(event)
                if not isinstance(key, Plain):
                    result.quoted.add(key)
        for other in inherited:
            for name in other:
                if name not in result:
                    result[name], result.lines[name] = other[name], other.lines[name]
                    result.quoted |= other.quoted & {name}
        return result

    def merged(self, event: Any, value: Tree) -> list[Map]:
        maps: list[Any] = value if isinstance(value, Seq) else [value]
        if all(isinstance(item, Map) for item in maps):
            return maps
        self.report(event, "`<<` merges maps only", "Give it an alias of a map, or a list of them.")
        return []

    def count(self, event: Any, values: int, depth: int) -> None:
        self.budget.values += values
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            message = f"values are nested more than {MAX_DEPTH} deep"
            raise KubegenError(message, "Flatten them.", self.file, _line(event))
        if self.budget.spent:
            raise KubegenError(*TOO_MANY, self.file, _line(event))

    def report(self, event: Any, message: str, remedy: str) -> None:
        self.problems.append(Problem(message, remedy, self.file, _line(event)))


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
