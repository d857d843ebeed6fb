"""Finding the part of a prompt that causes a problem: leave parts out, rerun a few failures, and halve the suspects.

It needs no writer and goes by no wording, so it works with any model and in any language.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

from burnish.core.candidate import tool_key
from burnish.core.text import words
from burnish.optimize.audit import Suspect
from burnish.optimize.changes import Change, Changes
from burnish.optimize.diagnosis import Cure, Lead
from burnish.optimize.lab import Lab
from burnish.optimize.symptoms import by_kind, words_of
from burnish.scoring.problems import Kind
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import OWNERS

_PROBES = 6
# A model that repeats itself exactly needs fewer probes, since its runs have no noise to average out.
_PROBES_OF_AN_EXACT_MODEL = 4
# A variant that cures none of this many is dropped without running the rest.
_SCREEN = 3
_MOST_VARIANTS = 48
_MOST_VARIANTS_IF_BRIEF = 12
_CHUNKS = 6
# Once a model has read a prompt for suspects, sentences are left out one by one only if there are at most this many.
_MOST_SENTENCES_TO_TRY_ALONE = 24
_MOST_FALSE_LEADS = 3
_FEWEST_FOR_A_SECOND_CURE = 3
# While halving, a smaller set must keep this share of the cures.
_AS_GOOD = 0.75
# An answer of this many words that appears verbatim in a sentence is taken to be quoted from it.
_QUOTATION_WORDS = 4


class Ablation:
    def __init__(self, lab: Lab, suspects: Sequence[Suspect] | None = None, is_brief: bool = False) -> None:
        """`suspects` is None if no model has read the prompt."""
        self._most_variants = _MOST_VARIANTS_IF_BRIEF if is_brief else _MOST_VARIANTS
        self._lab, self._editor, self._suspects = lab, lab.editor, suspects
        self._kept: Changes = ()
        self._struck = {suspect.sentence for suspect in suspects or () if suspect.is_struck}

    async def cures(self, failures: Sequence[Trial], most_problems: int) -> list[Cure]:
        """Takes the commonest problem first. Each cure stays in place while the next is looked for."""
        cures: list[Cure] = []
        for _ in range(most_problems):
            # A few stragglers are more often the model's own slips than a second fault.
            if len(problem := max(_groups(failures), key=len, default=[])) < (
                _FEWEST_FOR_A_SECOND_CURE if cures else 1
            ):
                break
            probes = problem[: _PROBES_OF_AN_EXACT_MODEL if self._lab.repeats_exactly else _PROBES]
            if not (changes := await self._cause(probes)):
                failures = [trial for trial in failures if trial not in problem]
                continue
            cured = await self._cured(changes, failures)
            is_missing = all(change.start is None for change in changes)
            kind: Kind = "missing_rule" if is_missing else "wrong_rule"
            self._kept += changes
            lead = Lead(changes=list(changes), case_ids=[trial.case.id for trial in cured], kind=kind)
            cures.append(self._lab.cure(lead, self._kept, [*problem, *(each for each in cured if each not in problem)]))
            left = await self._lab.run(self._kept, [trial.case for trial in failures if trial not in cured])
            # Drop the runs that used a tool, found nothing and declined: no sentence causes those.
            failures = [each for each in left if each.passed is False and not (each.declines and _looked(each))]
        return cures

    def withheld(self, failures: Sequence[Trial]) -> dict[str, list[str]]:
        """By case id, the withheld tools that left runs unscored. The few probed cases stand for all of their kind."""
        found: dict[str, list[str]] = {}
        for problem in _groups(failures):
            ids = [trial.case.id for trial in problem]
            trials = [runs[case_id] for runs in self._lab.runs.values() for case_id in ids if case_id in runs]
            if names := sorted({name for trial in trials if trial.passed is None for name in trial.withheld_tools}):
                found |= dict.fromkeys(ids, names)
        return found

    async def _cause(self, probes: Sequence[Trial]) -> Changes | None:
        false_leads = 0
        for variant in islice(dict.fromkeys(filter(None, self._variants(probes))), self._most_variants):
            if not await self._cured(variant, probes[:_SCREEN]):
                continue
            if 3 * len(cured := await self._cured(variant, probes)) < len(probes):
                continue
            if len(cured) < _AS_GOOD * len(probes):
                # Try the nudges too. Halving only part of a cure would keep sentences that tip an answer by chance.
                nudged = tuple(dict.fromkeys(variant + self._nudges(probes)))
                if len(more := await self._cured(nudged, probes)) > len(cured):
                    variant, cured = nudged, more
            # One answer can flip for no reason, and a model at a low temperature then repeats the flip.
            is_known = cured[0].verdict.fails(*OWNERS) or all(each.text in self._struck for each in variant)
            if len(cured) == 1 and not is_known:
                continue
            # Halving a set that passed by chance would try nearly every sentence in it.
            may_be_chance = len(variant) > 1 and len(cured) < len(probes)
            is_promising = not may_be_chance or await self._is_better(variant, (), cured)
            if is_promising and (cause := await self._confirmed(await self._least((), variant, cured), cured)):
                return cause
            if (false_leads := false_leads + 1) == _MOST_FALSE_LEADS:
                break
        return None

    def _variants(self, probes: Sequence[Trial]) -> Iterator[Changes]:
        """Sets of changes, the likeliest to cure these failures first."""
        sentences = tuple(change for change in self._editor.removals() if change not in self._kept)
        suspected = {suspect.sentence for suspect in self._suspects or ()}
        named = tuple(each for each in sentences if each.text in suspected)
        # Sentences that are known to be wrong come first. Removing another might only help the agent work around one.
        struck = tuple(each for each in named if each.text in self._struck)
        for group in (struck, named):
            yield from ((each,) for each in _by_echo(group, probes))
            yield group
        stated = {change.text for change in sentences} - {change.text for change in named}
        if self._suspects is not None and all(trial.verdict.rule in stated for trial in probes):
            # The agent broke rules that its prompt states. Removing sentences will not fix that.
            return
        if quoted := tuple(each for each in sentences if _is_recited(each, probes)):
            yield from (quoted, quoted + self._nudges(probes))
        halves = _split(sentences, 2)
        yield from (*halves, sentences)
        if nudges := self._nudges(probes):
            # One agent's fault can hide another's, so the nudges are also tried with every sentence removed.
            yield sentences + nudges
        is_long = self._suspects is not None and len(sentences) > _MOST_SENTENCES_TO_TRY_ALONE
        if not is_long and not all(trial.verdict.cause == "missing_knowledge" for trial in probes):
            # Try smaller sets, because each half may also hold a sentence that the task needs.
            yield from _split(sentences, _CHUNKS) if len(sentences) > 2 * _CHUNKS else ()
            yield from ((each,) for each in _by_echo(sentences, probes))
        if nudges:
            yield from (nudges, *(half + nudges for half in halves))
        if self._suspects is None:
            # Every tool's description is tried, since a description can also keep the agent from calling its tool.
            parts = [key for tool in self._editor.tools if (key := tool_key(tool.name)) in self._editor.texts]
            descriptions = [own for part in parts if len(own := self._editor.removals([part])) > 1]
            yield from ((each,) for each in _by_echo([each for own in descriptions for each in own], probes))

    def _nudges(self, probes: Sequence[Trial]) -> Changes:
        """The sentences to add that tell agents to use their tools. None if a single agent already used them."""
        if len(self._editor.team.parts) == 1 and all(map(_looked, probes)):
            return ()
        return tuple(change for change in self._editor.nudges() if change not in self._kept)

    async def _least(self, held: Changes, changes: Changes, probes: Sequence[Trial]) -> Changes:
        """The fewest of `changes` that still cure `probes` with `held` in place. All of them together do cure them."""
        if len(changes) == 1:
            return changes
        first, second = _split(changes, 2)
        for half in (first, second):
            if await self._is_as_good(held + half, probes):
                return await self._least(held, half, probes)
        first = await self._least(held + second, first, probes)
        return first + await self._least(held + first, second, probes)

    async def _is_as_good(self, changes: Changes, probes: Sequence[Trial]) -> bool:
        needed = math.ceil(_AS_GOOD * len(probes))
        screen = probes[: len(probes) - needed + 1]
        return bool(await self._cured(changes, screen)) and len(await self._cured(changes, probes)) >= needed

    async def _confirmed(self, changes: Changes, probes: Sequence[Trial]) -> Changes:
        """Keeps the changes that each make a significant difference. After an unlucky run, halving keeps others too."""
        cured = await self._cured(changes, probes)
        if not await self._is_better(changes, (), cured):
            return ()
        for change in () if self._lab.repeats_exactly else changes:
            if rest := tuple(each for each in changes if each != change):
                cured_anyway = await self._cured(rest, cured)
                if not await self._is_better(changes, rest, [each for each in cured if each not in cured_anyway]):
                    return await self._confirmed(rest, cured)
        return changes

    async def _is_better(self, new: Changes, old: Changes, cured: Sequence[Trial]) -> bool:
        if self._lab.repeats_exactly:
            return bool(cured)
        is_better = await self._lab.is_better(self._kept + new, self._kept + old, [trial.case for trial in cured])
        if not (is_better or old):
            # Forget this variant's lucky runs, or they would mislead the next halving.
            self._lab.known(self._kept + new).clear()
        return is_better

    async def _cured(self, changes: Changes, failures: Sequence[Trial]) -> list[Trial]:
        return await self._lab.cured(self._kept + changes, failures)


def _groups(failures: Sequence[Trial]) -> list[list[Trial]]:
    """Groups failures by kind. Those that are the only one of their kind share one more group."""
    groups = by_kind(failures)
    alone = [group[0] for group in groups if len(group) == 1]
    return [group for group in [*(group for group in groups if len(group) > 1), alone] if group]


def _looked(trial: Trial) -> bool:
    return any(call.is_evidence and not call.by_agent for call in trial.calls)


def _split(changes: Changes, count: int) -> list[Changes]:
    return [changes[len(changes) * n // count : len(changes) * (n + 1) // count] for n in range(count)]


def _is_recited(sentence: Change, probes: Sequence[Trial]) -> bool:
    """Whether most of the failures' answers are quoted from it."""
    answers = [words(trial.turn.answer or "") for trial in probes]
    text = " ".join(words(sentence.text))
    return 2 * sum(len(each) >= _QUOTATION_WORDS and " ".join(each) in text for each in answers) > len(probes)


def _by_echo(sentences: Sequence[Change], probes: Sequence[Trial]) -> list[Change]:
    """Sorts sentences by how many of their words also appear in the failures, most first."""
    seen = set().union(*map(words_of, probes))

    def echo(sentence: Change) -> float:
        own = words(sentence.text)
        return len(seen.intersection(own)) / (len(own) + 1)

    return sorted(sentences, key=echo, reverse=True)
