"""Two prompts, line by line, with the changed words marked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

Kind = Literal["same", "removed", "added"]
_CONTEXT_LINES = 3
_WORD = re.compile(r"\w+|\s+|.")
# Marks help only where most of a line stands.
_LEAST_LIKENESS = 0.5
# An exact match of lines or words takes quadratic time.
_MOST_ITEMS = 2000


@dataclass(frozen=True)
class Line:
    kind: Kind
    parts: Sequence[tuple[str, bool]]
    """Each text, and whether it is marked."""


@dataclass(frozen=True)
class Block:
    lines: Sequence[Line]
    folded: bool = False


def blocks(old: str, new: str) -> list[Block]:
    before, after = old.splitlines(), new.splitlines()
    found = []
    matcher = SequenceMatcher(None, before, after, autojunk=len(before) + len(after) > _MOST_ITEMS)
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        if tag != "equal":
            found.append(Block(_changed(before[start:end], after[new_start:new_end])))
            continue
        lines = [_whole("same", text) for text in before[start:end]]
        head = _CONTEXT_LINES if start or new_start else 0
        tail = len(lines) - (_CONTEXT_LINES if end < len(before) or new_end < len(after) else 0)
        if tail - head > _CONTEXT_LINES:
            found += [Block(lines[:head]), Block(lines[head:tail], folded=True), Block(lines[tail:])]
        else:
            found.append(Block(lines))
    return found


def changed_lines(old: str | None, new: str | None) -> list[Line]:
    """One sentence and what replaces it. Either may be missing."""
    return _changed([old] if old else [], [new] if new else [])


def _changed(before: list[str], after: list[str]) -> list[Line]:
    removed, added = [_whole("removed", text) for text in before], [_whole("added", text) for text in after]
    for index, texts in enumerate(zip(before, after, strict=False)):
        old, new = map(_WORD.findall, texts)
        if len(old) + len(new) > _MOST_ITEMS:
            continue
        codes = SequenceMatcher(str.isspace, old, new, autojunk=False).get_opcodes()
        old_parts = [("".join(old[start:end]), tag != "equal") for tag, start, end, _, _ in codes if end > start]
        new_parts = [("".join(new[start:end]), tag != "equal") for tag, _, _, start, end in codes if end > start]
        if sum(len(text) for text, marked in old_parts if not marked) >= _LEAST_LIKENESS * min(map(len, texts)) > 0:
            removed[index], added[index] = Line("removed", old_parts), Line("added", new_parts)
    return [*removed, *added]


def _whole(kind: Kind, text: str) -> Line:
    return Line(kind, [(text, False)])
