"""Finds changes to the owner's sentences that need a person, because no check or finding calls for them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher

from burnish.cases.case import Case
from burnish.core.candidate import Candidate, descriptions_in
from burnish.core.errors import ReserveReached
from burnish.core.passages import Passage, sentence_passages, wording
from burnish.optimize.arena import Arena
from burnish.optimize.brief import Brief
from burnish.scoring.standard import dropped_sentences
from burnish.scoring.verdict import OWNERS

# A candidate that changes more than this is for a person to read in any case.
_MOST_TESTED = 8
_MOST_CASES = 12
_SAME_SENTENCE = 0.5


async def uncalled_for(brief: Brief, arena: Arena, owners_prompt: str) -> list[str]:
    """The owner's sentences that the leader deletes or rewords, with nothing but the prompt's own scores to say so.

    What calls for it is a model judge's finding, or the owner's own cases and scorers.
    """
    live, new = brief.editor.texts, brief.editor.of(arena.leader).texts
    owners_texts = "\n".join([owners_prompt, *descriptions_in(live).values()])
    cures = [cure for cure in brief.diagnosis.cures if cure.by_owner]
    blamed = {(change.part, change.start) for cure in cures for change in cure.blamed}
    changed = [
        (part, sentence, restored)
        for part, text in live.items()
        for sentence, restored in _changes(text, new[part])
        if sentence.text not in brief.diagnosis.struck
        and (part, sentence.start) not in blamed
        # A sentence that an earlier cycle added is not the owner's.
        and not dropped_sentences(sentence.text, owners_texts)
    ]
    before = await arena.run(brief.prompt, [trial.case for trial in arena.trials])
    fixed = [
        old.case for old, now in zip(before, arena.trials, strict=True) if old.verdict.fails(*OWNERS) and now.passed
    ]
    if not fixed or len(changed) > _MOST_TESTED:
        return [sentence.text for _, sentence, _ in changed]
    left = []
    for part, sentence, text in changed:
        restored = Candidate.of(arena.leader).with_texts({part: text})
        # The cases that it was changed for are the likeliest to miss it.
        leads = [lead for each in arena.rounds for lead in each.leads]
        own = {each for lead in leads if any(c.text == sentence.text for c in lead.changes) for each in lead.case_ids}
        if not await _is_missed(arena, restored.prompt, sorted(fixed, key=lambda case: case.id not in own)):
            left.append(sentence.text)
    return left


def why_it_waits(sentence: str) -> str:
    return f"It changes your sentence {sentence!r}, and no case, scorer or tool of yours calls for that."


async def _is_missed(arena: Arena, prompt: str, fixed: Sequence[Case]) -> bool:
    """Whether the owner's checks fail again under `prompt`. One lost case can be chance."""
    with suppress(ReserveReached):
        for cases in (fixed[:2], fixed[:_MOST_CASES]):
            if sum(trial.verdict.fails(*OWNERS) for trial in await arena.run(prompt, cases)) >= min(2, len(fixed)):
                return True
    return False


def _changes(old: str, new: str) -> Iterator[tuple[Passage, str]]:
    """Each sentence of `old` that has gone from its place, and `new` with it put back.

    It goes by place, because the same sentence under another heading is another rule.
    """
    for gone, come, at in differing_passages(old, new):
        for sentence in gone:
            likeness = {each: SequenceMatcher(None, sentence.text, each.text).ratio() for each in come}
            nearest = max(likeness, key=likeness.__getitem__, default=None)
            if nearest and (likeness[nearest] >= _SAME_SENTENCE or len(gone) == len(come) == 1):
                yield sentence, new[: nearest.start] + sentence.text + new[nearest.end :]
            elif at:
                yield sentence, f"{new[:at]} {sentence.text}{new[at:]}"
            else:
                yield sentence, f"{sentence.text} {new}"


def differing_passages(old: str, new: str) -> Iterator[tuple[list[Passage], list[Passage], int]]:
    """For each place where two texts differ: the sentences of each, and where the text before them ends in `new`."""
    olds, news = sentence_passages(old), sentence_passages(new)
    matcher = SequenceMatcher(
        a=[wording(each.text) for each in olds], b=[wording(each.text) for each in news], autojunk=False
    )
    for kind, first, last, start, end in matcher.get_opcodes():
        if kind != "equal":
            yield olds[first:last], news[start:end], news[start - 1].end if start else 0
