"""Make an inventory from the files of another tool."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kubegen.errors import KubegenError, Problem
from kubegen.migrate.inventory import checking, finishing, formats, layout, leftovers
from kubegen.migrate.inventory.draft import GAP, Draft, Setting
from kubegen.migrate.inventory.leftovers import Leftover
from kubegen.migrate.inventory.values import Keys
from kubegen.project import INVENTORY, starter
from kubegen.render import inputs
from kubegen.support import files


@dataclass(frozen=True)
class Imported:
    file: Path
    text: str
    draft: Draft
    leftovers: list[Leftover]
    report: list[str]  # what was left out, and what to do; it also ends `text`, as comments
    problems: list[Problem]  # what validation finds in `text`, apart from the gaps
    is_valid: bool


def create(sources: Sequence[Path], target: Path) -> Imported:
    """Write the inventory. `target` is its file, or a folder as for `init`."""
    file = _inventory_file(target)
    if file.exists() or file.is_symlink():
        raise KubegenError("there is an inventory already", "Choose another place with --to.", file)
    imported = convert(sources, file)
    files.create(file, imported.text.encode())
    return imported


def convert(sources: Sequence[Path], file: Path) -> Imported:
    draft = formats.read(sources)
    finishing.finish(draft)
    if starter.has_own_flake(file.parent.resolve().parent):
        draft.put("flake", "..", comment="your flake, which imports each node's role module")
    else:
        draft.put("nixpkgs", inputs.NIXPKGS.ref, comment="every machine will run this NixOS")
    checking.drop_refused(draft, file)

    settings = checking.settings_of(draft)
    body = layout.lines(settings)
    for keys, setting in settings.items():
        if not setting.is_dropped:
            setting.mark_used(keys)
    left = leftovers.find(draft.documents, draft.tool)
    report = list(_report(draft, settings, left))
    heading = f"# A kubegen inventory, imported from {draft.tool}. What was not carried over is at the end."
    text = "\n".join([heading, *(line for _, line in body), "", *map(layout.comment, report[:-1])]) + "\n"

    gaps = {keys for keys, setting in settings.items() if setting.is_gap}
    gaps |= {keys[:2] for keys in settings if keys[0] == "nodes" and keys[1].startswith(GAP)}
    at_gaps = {number for number, (keys, _) in enumerate(body, 2) if keys in gaps}
    all_problems = checking.problems_of(text, file)
    problems = [problem for problem in all_problems if problem.line not in at_gaps]
    is_valid = all(problem.warning for problem in all_problems)
    return Imported(file, text, draft, left, report, problems, is_valid)


def _inventory_file(target: Path) -> Path:
    if target.suffix in (".yaml", ".yml") and not target.is_dir():
        return target
    if target.is_file():
        raise KubegenError("this is a file", "Give --to a folder, or a new name that ends in .yaml.", target)
    return target / starter.SUB_FOLDER / INVENTORY if starter.has_own_flake(target) else target / INVENTORY


def _report(draft: Draft, settings: dict[Keys, Setting], left: list[Leftover]) -> Iterator[str]:
    gaps = {".".join(keys): setting for keys, setting in settings.items() if setting.is_gap}
    tasks = [f"Fill in `{key}`: {gap.comment}." for key, gap in gaps.items() if not gap.is_dropped]
    if left:
        yield from ("Not carried over, by file and line:", *leftovers.lines(left), "")
    for heading, texts in (("For the move:", draft.notes), ("Before you render:", [*tasks, *draft.tasks])):
        if bullets := [line for text in dict.fromkeys(texts) for line in layout.wrap(text, "- ", "  ")]:
            yield from (heading, *bullets, "")
