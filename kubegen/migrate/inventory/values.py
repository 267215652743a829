"""The old tool's files become a tree in which every value knows its line, and what has become of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kubegen.errors import KubegenError, Problem
from kubegen.inventory.attachments import read_limited
from kubegen.inventory.reader import document

Keys = tuple[str, ...]

TEMPLATE = "A template, which kubegen does not fill in. Write the value itself into the inventory."
SECRET = (
    "It may hold a secret, and secrets are never copied. "
    "If it is none, write it yourself; otherwise keep it in an encrypted file."
)
_TEMPLATE = re.compile(r"\$\{|\$\(|\{\{|\{%|\$[A-Z_]{2}")
_TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_ANSIBLE_TAGS = ("!vault", "!unsafe")


class NotNeeded(str):
    """This reason for leaving a value out asks nothing of the user, so the report lists it last."""

    def __new__(cls, why: str) -> "NotNeeded":
        return super().__new__(cls, f"Not needed: {why}")


@dataclass(eq=False)
class Value:
    """A value is a map, a list or text. With no `data`, it is something that the file does not have."""

    file: Path
    line: int
    keys: Keys = ()
    data: "dict[str, Value] | list[Value] | str | None" = None
    is_block: bool = False  # its text starts on the next line, after a `|`
    used: bool = False  # text is reported unless it is used; with `reasons`, in any case
    replaced: bool = False
    reasons: "dict[str, Value]" = field(default_factory=dict)  # each with the whole value that was left out

    def __bool__(self) -> bool:
        return self.data is not None

    def __getitem__(self, dotted: str) -> "Value":
        value = self
        for key in dotted.split("."):
            value = value.entries.get(key, Value(value.file, value.line, (*value.keys, key)))
        return value

    @property
    def text(self) -> str:
        return str(self.data) if isinstance(self.data, str) else ""

    @property
    def entries(self) -> "dict[str, Value]":
        return self.data if isinstance(self.data, dict) else {}

    @property
    def items(self) -> "list[Value]":
        """Return the items of a list. Any other value counts as a list of one."""
        return self.data if isinstance(self.data, list) else [self] if self else []

    @property
    def children(self) -> "list[Value]":
        return self.data if isinstance(self.data, list) else list(self.entries.values())

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    def leaves(self) -> "Iterator[Value]":
        if isinstance(self.data, str):
            yield self
        for child in self.children:
            yield from child.leaves()

    def plain(self) -> Any:
        """Return maps, lists and text. Text that had no quotes stays `Plain`."""
        if isinstance(self.data, dict):
            return {key: child.plain() for key, child in self.data.items()}
        if isinstance(self.data, list):
            return [child.plain() for child in self.data]
        if isinstance(self.data, document.Plain) and self.text.isalpha() and self.text.lower() in _TRUTH:
            return document.Plain(str(_TRUTH[self.text.lower()]).lower())  # the old tools read YAML 1.1
        return self.data

    def use(self) -> str:
        """Return the text, which the inventory now accounts for. A template stays unaccounted for."""
        self.used = not is_template(self.text)
        return self.text

    def leave(self, reason: str) -> None:
        for leaf in self.leaves():
            leaf.reasons.setdefault(reason, self)

    def mark_replaced(self) -> None:
        for leaf in self.leaves():
            leaf.replaced = True

    def derive(self, text: str | None) -> "Value":
        """Return a value at the same place that is in no file, and so is never reported."""
        return Value(self.file, self.line, data=text)

    def is_on(self, default: bool = False) -> bool:
        if self.text.lower() in _TRUTH:
            return _TRUTH[self.use().lower()]
        self.leave(TEMPLATE if is_template(self.text) else "Neither true nor false, so the default holds.")
        return default

    def error(self, message: str, remedy: str) -> KubegenError:
        subject = f"{'.'.join(self.keys)}: " if self.keys else ""
        return KubegenError(subject + message, remedy, self.file, self.line)

    def records(self, what: str) -> "list[Value]":
        """Return the maps in a list that the import cannot do without."""
        if not (isinstance(self.data, list) and self.data):
            raise self.error(f"expected a list of {what}", "Give the whole file that made the cluster.")
        for item in (item for item in self.data if not item.entries):
            raise item.error(f"expected the keys of one of the {what}", "Check the indentation.")
        return self.data

    def unfold(self, keys: Keys = ()) -> "list[Value]":
        """Read the text as YAML. The documents take the text's place, so they are accounted for too."""
        if isinstance(self.data, str):
            try:
                self.data = _documents(self.data.encode(), self.file, keys, inside=self)
            except KubegenError as error:
                moved = (replace(problem, line=self.line_of(problem.line or 1)) for problem in error.problems)
                raise KubegenError.of(moved) from None
        return self.items

    def line_of(self, inner: int) -> int:
        return self.line + inner if self.is_block else self.line

    def move(self, keys: Keys) -> None:
        self.keys = keys
        for key, child in self.entries.items():
            child.move((*keys, key))
        for child in self.data if isinstance(self.data, list) else ():
            child.move(keys)


def texts_in(data: object) -> Iterator[str]:
    if isinstance(data, dict | list):
        for inner in [*data, *data.values()] if isinstance(data, dict) else data:
            yield from texts_in(inner)
    else:
        yield str(data)


def is_template(data: object) -> bool:
    return any(map(_TEMPLATE.search, texts_in(data)))


def content_of(file: Path) -> bytes:
    try:
        return read_limited(file)
    except OSError as error:
        raise KubegenError(f"cannot read this file: {error.strerror}", "Check its name.", file) from None


def read(file: Path, content: bytes | None = None) -> list[Value]:
    return _documents(content_of(file) if content is None else content, file, ())


def _documents(content: bytes, file: Path, keys: Keys, inside: Value | None = None) -> list[Value]:
    try:
        trees, problems = document.read(content, file, tags=_ANSIBLE_TAGS)
    except KubegenError as error:
        trees, problems = [], list(error.problems)
    if problems:
        raise KubegenError.of(map(_for_templates, problems))
    blocks = {number for number, text in enumerate(content.split(b"\n"), 1) if b"|" in text}

    def located(tree: document.Tree, line: int, keys: Keys) -> Value:
        value = Value(file, inside.line_of(line) if inside else line, keys, is_block=line in blocks)
        if isinstance(tree, document.Map):
            value.data = {key: located(child, tree.lines[key], (*keys, key)) for key, child in tree.items()}
        elif isinstance(tree, document.Seq):
            value.data = [located(child, tree.lines[index], keys) for index, child in enumerate(tree)]
        elif not (document.is_blank(tree) or document.is_null(tree)):
            value.data = tree
        return value

    return [located(tree, min(getattr(tree, "lines", {}).values(), default=1), keys) for tree in trees]


def _for_templates(problem: Problem) -> Problem:
    if isinstance(problem, document.KeyIsNoText):
        return replace(problem, remedy="If this is a template, fill it in first, or put quotes around it.")
    return problem
