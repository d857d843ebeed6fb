"""The owner's intent is not guessed: a sentence of theirs changes unattended only if something else calls for it."""

from difflib import SequenceMatcher

from burnish.core.candidate import Candidate
from burnish.core.errors import ReserveReached
from burnish.core.passages import sentence_passages
from burnish.optimize.search import Arena, Brief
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
    live, new = brief.editor.team.parts, arena.texts_of(arena.leader)
    cures = [cure for cure in brief.diagnosis.cures if cure.by_owner]
    settled = {*brief.diagnosis.struck, *(change.text for cure in cures for change in cure.changes)}
    changed = [
        (part, sentence)
        for part, text in live.items()
        for sentence in dropped_sentences(text, new[part])
        # A sentence that an earlier cycle added is not the owner's.
        if sentence not in settled and not dropped_sentences(sentence, owners_prompt)
    ]
    before = await arena.run(brief.prompt, [trial.case for trial in arena.trials])
    fixed = [
        old.case for old, now in zip(before, arena.trials, strict=True) if old.verdict.fails(*OWNERS) and now.passed
    ]
    if not fixed or len(changed) > _MOST_TESTED:
        return [sentence for _, sentence in changed]
    left = []
    for part, sentence in changed:
        restored = Candidate.of(arena.leader).with_texts({part: _restored(live[part], new[part], sentence)})
        try:
            trials = await arena.run(restored.prompt, fixed[:_MOST_CASES])
        except ReserveReached:
            trials = []
        # One lost case can be chance.
        if not trials or sum(trial.verdict.fails(*OWNERS) for trial in trials) < min(2, len(trials)):
            left.append(sentence)
    return left


def _restored(old: str, new: str, sentence: str) -> str:
    """`new`, with a sentence of `old` back in the place of its rewording, or where it stood."""
    olds, news = [passage.text for passage in sentence_passages(old)], sentence_passages(new)
    position = olds.index(sentence)
    blocks = SequenceMatcher(None, olds, [passage.text for passage in news], autojunk=False).get_opcodes()
    _, first, last, start, end = next(block for block in blocks if block[1] <= position < block[2])
    likeness = {passage: SequenceMatcher(None, sentence, passage.text).ratio() for passage in news[start:end]}
    nearest = max(likeness, key=likeness.__getitem__, default=None)
    if nearest and (likeness[nearest] >= _SAME_SENTENCE or last - first == end - start == 1):
        return new[: nearest.start] + sentence + new[nearest.end :]
    at = news[start - 1].end if start else 0
    return f"{new[:at]} {sentence}{new[at:]}" if at else f"{sentence} {new}"
