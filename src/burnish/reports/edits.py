"""The edits between two prompts, sentence by sentence, and the problem that each one fixes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from burnish.core.candidate import split, title
from burnish.core.passages import sentence_passages, wording
from burnish.core.text import words
from burnish.optimize.intent import differing_passages
from burnish.optimize.symptoms import likeness
from burnish.scoring.problems import Edit, Problem

# The share of their words that two sentences have in common, if one is a rewrite of the other.
_REWRITE = 0.3


def edits_between(old: str, new: str) -> list[Edit]:
    before, after = split(old), split(new)
    return [
        Edit(part=title(key), old=gone, new=come)
        for key in before | after
        for gone, come in _changes(before.get(key, ""), after.get(key, ""))
    ]


def edits_by_problem(old: str, new: str, problems: Sequence[Problem]) -> list[tuple[tuple[int, ...], list[Edit]]]:
    """Groups of edits, each with the indexes of the problems that it fixes. The group that fixes none comes last.

    The edits are read from the prompts, because the search may have dropped or added some after the diagnosis.
    """
    removed = [_wordings([each.sentence, *(edit.old for edit in each.edits)]) for each in problems]
    added = [_wordings([edit.new for edit in each.edits]) for each in problems]
    groups = defaultdict(list)
    for edit in edits_between(old, new):
        gone, come = _wordings([edit.old]), _wordings([edit.new])
        groups[tuple(n for n in range(len(problems)) if gone & removed[n] or come & added[n])].append(edit)
    return sorted(groups.items(), key=lambda group: (not group[0], group[0]))


def _wordings(texts: Sequence[str | None]) -> set[str]:
    return {wording(passage.text) for text in texts if text for passage in sentence_passages(text)}


def _changes(old: str, new: str) -> Iterator[tuple[str | None, str | None]]:
    for gone, come, _ in differing_passages(old, new):
        unpaired = {passage: set(words(passage.text)) for passage in come}
        for sentence in gone:
            own = set(words(sentence.text))
            alike = {passage: likeness(own, theirs) for passage, theirs in unpaired.items()}
            nearest = max(alike, key=alike.__getitem__, default=None)
            if nearest and (alike[nearest] >= _REWRITE or len(gone) == len(come) == 1):
                del unpaired[nearest]
                yield sentence.text, nearest.text
            else:
                yield sentence.text, None
        yield from ((None, passage.text) for passage in unpaired)
