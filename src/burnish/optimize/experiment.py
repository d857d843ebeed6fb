"""Finding the part of a prompt that causes a problem: leave parts out, rerun a few failures, and halve the suspects.

It goes by no wording, so it works in any language. It runs development cases only.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import cycle, islice

from pydantic import Field

from burnish.agents.evaluation import Evaluator
from burnish.cases.case import Case
from burnish.core.progress import log
from burnish.core.records import Record, StoredV2
from burnish.core.sign_test import sign_flip_p
from burnish.core.text import leaves, words
from burnish.optimize.audit import Suspect
from burnish.optimize.changes import Change, Editor
from burnish.optimize.symptoms import wrong_call
from burnish.scoring.harm import beside
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import OWNERS

_PROBES = 6
# A variant that cures none of this many is dropped without running the rest.
_SCREEN = 3
_MOST_VARIANTS = 48
_CHUNKS = 6
# In a longer prompt that a model has read for suspects, trying each sentence is not worth its calls.
_MOST_SENTENCES_TO_TRY_ALONE = 24
_MOST_FALSE_LEADS = 3
_PAIRS_PER_LOOK = 8
_MOST_LOOKS = 3
# Below the usual 0.05, because several leads are tested, and each may get several looks.
_LEVEL = 0.02
_WORTH_ANOTHER_LOOK = 0.3
# While halving, a smaller set must keep this share of the cures.
_AS_GOOD = 0.75
_QUOTED_CHARACTERS = 80

Changes = tuple[Change, ...]


class Cure(Record):
    """The least that has to change for some failures to go away."""

    changes: list[Change]
    case_ids: list[str]
    by_owner: bool
    """The owner's own cases or scorers failed most of those runs. A few could have passed by chance."""


class Diagnosis(StoredV2):
    suspects: list[Suspect] = Field(default_factory=list)
    cures: list[Cure] = Field(default_factory=list)
    reruns: list[Trial] = Field(default_factory=list)
    """The unchanged prompt on the failures."""
    withheld: dict[str, list[str]] = Field(default_factory=dict)
    """By the id of a failure with no cure: the tools that a changed prompt called, in runs that nothing could score."""

    @property
    def struck(self) -> list[str]:
        return [suspect.sentence for suspect in self.suspects if suspect.is_struck]

    @property
    def cured(self) -> set[str]:
        return {case_id for cure in self.cures for case_id in cure.case_ids}

    @property
    def withheld_tools(self) -> set[str]:
        return {name for names in self.withheld.values() for name in names}

    @property
    def changes(self) -> list[Change]:
        return [change for cure in self.cures for change in cure.changes]

    @property
    def blamed(self) -> list[str]:
        return [change.text for change in self.changes if change.start is not None]


class Experiment:
    def __init__(self, evaluator: Evaluator, editor: Editor, suspects: Sequence[Suspect] | None = None) -> None:
        """`suspects` is None if no model has read the prompt."""
        self._evaluator, self._editor, self._suspects = evaluator, editor, suspects
        self._repeats_exactly = evaluator.runner.repeats_exactly(editor.team.prompt)
        self._runs: dict[str, dict[str, Trial]] = defaultdict(dict)
        self._kept: Changes = ()
        self._struck = {suspect.sentence for suspect in suspects or () if suspect.is_struck}

    async def diagnose(self, cases: Sequence[Case], most_problems: int) -> Diagnosis:
        """Takes the commonest problem first. Each cure stays in place while the next is looked for."""
        reruns = await self._run((), cases)
        failures, cures = [trial for trial in reruns if trial.passed is False], []
        for _ in range(most_problems):
            if not (problem := max(_by_kind(failures), key=len, default=None)):
                break
            if not (changes := await self._cause(problem[:_PROBES])):
                failures = [trial for trial in failures if trial not in problem]
                continue
            cured = await self._cured(changes, failures)
            by_owner = 2 * sum(trial.verdict.fails(*OWNERS) for trial in cured) > len(cured)
            cures.append(Cure(changes=list(changes), case_ids=[trial.case.id for trial in cured], by_owner=by_owner))
            log.info("  %d of %d failures go away %s.", len(cured), len(failures), describe(changes))
            self._kept += changes
            left = await self._run((), [trial.case for trial in failures if trial not in cured])
            failures = [trial for trial in left if trial.passed is False]
        found = Diagnosis(suspects=list(self._suspects or ()), cures=cures, reruns=reruns)
        uncured = [trial for trial in reruns if trial.passed is False and trial.case.id not in found.cured]
        return found.model_copy(update={"withheld": self._withheld(uncured)})

    def _withheld(self, failures: Sequence[Trial]) -> dict[str, list[str]]:
        """Only a few failures of a kind are probed, so they speak for the rest of it."""
        found: dict[str, list[str]] = {}
        for problem in _by_kind(failures):
            ids = [trial.case.id for trial in problem]
            trials = [runs[case_id] for runs in self._runs.values() for case_id in ids if case_id in runs]
            if names := sorted({name for trial in trials if trial.passed is None for name in trial.withheld_tools}):
                found |= dict.fromkeys(ids, names)
        return found

    async def _cause(self, probes: Sequence[Trial]) -> Changes | None:
        false_leads = 0
        for variant in islice(dict.fromkeys(filter(None, self._variants(probes))), _MOST_VARIANTS):
            if not await self._cured(variant, probes[:_SCREEN]):
                continue
            if 3 * len(cured := await self._cured(variant, probes)) < len(probes):
                continue
            if len(cured) < _AS_GOOD * len(probes):
                # With part of a cure taken for the whole, halving keeps sentences that only tip an answer by chance.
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
        # A sentence that is known to be wrong comes before one without which the agent might only work around it.
        struck = tuple(each for each in named if each.text in self._struck)
        for group in (struck, named):
            yield from ((each,) for each in _by_echo(group, probes))
            yield group
        stated = {change.text for change in sentences} - {change.text for change in named}
        if self._suspects is not None and all(trial.verdict.rule in stated for trial in probes):
            # The agent broke rules that its prompt gives it. Saying less will not mend that.
            return
        halves = _split(sentences, 2)
        yield from (*halves, sentences)
        if nudges := self._nudges(probes):
            # One agent's fault can hide another's, so the nudges are tried without all that could be in their way.
            yield sentences + nudges
        is_long = self._suspects is not None and len(sentences) > _MOST_SENTENCES_TO_TRY_ALONE
        if not is_long and not all(trial.verdict.cause == "missing_knowledge" for trial in probes):
            # A half may also hold a sentence that the task needs.
            yield from _split(sentences, _CHUNKS) if len(sentences) > 2 * _CHUNKS else ()
            yield from ((each,) for each in _by_echo(sentences, probes))
        if nudges:
            yield from (nudges, *(half + nudges for half in halves))

    def _nudges(self, probes: Sequence[Trial]) -> Changes:
        """None for a single agent that had used its tools."""
        if len(self._editor.team.parts) == 1 and all(map(_looked, probes)):
            return ()
        return tuple(change for change in self._editor.nudges() if change not in self._kept)

    async def _least(self, held: Changes, changes: Changes, probes: Sequence[Trial]) -> Changes:
        """The fewest of `changes` that still cure `probes`, given `held`. Together they are known to."""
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
        """Those of `changes` that each make a significant difference. Halving keeps others after an unlucky run."""
        cured = await self._cured(changes, probes)
        if not await self._is_better(changes, (), cured):
            return ()
        for change in () if self._repeats_exactly else changes:
            if rest := tuple(each for each in changes if each != change):
                cured_anyway = await self._cured(rest, cured)
                if not await self._is_better(changes, rest, [each for each in cured if each not in cured_anyway]):
                    return await self._confirmed(rest, cured)
        return changes

    async def _is_better(self, new: Changes, old: Changes, cured: Sequence[Trial]) -> bool:
        """Failures often pass by chance, and these were picked for passing. So both prompts run them afresh."""
        if self._repeats_exactly or not cured:
            return bool(cured)
        cases, gains = cycle(trial.case for trial in cured), list[int]()
        self._evaluator.panel.forget()
        for _ in range(_MOST_LOOKS):
            batch = list(islice(cases, _PAIRS_PER_LOOK))
            before, after = [
                await self._evaluator.evaluate(self._prompt(each), batch, "Confirming the cause") for each in (old, new)
            ]
            gains += map(_gain, before, after)
            if not _LEVEL < (p_value := sign_flip_p(gains)) <= _WORTH_ANOTHER_LOOK:
                break
        if p_value > _LEVEL and not old:
            # Its lucky runs must not mislead the next halving.
            self._runs.pop(self._prompt(new), None)
        return p_value <= _LEVEL

    async def _cured(self, changes: Changes, failures: Sequence[Trial]) -> list[Trial]:
        trials = await self._run(changes, [trial.case for trial in failures])
        return [old for old, new in zip(failures, trials, strict=True) if beside(old, new).is_shown_right]

    async def _run(self, changes: Changes, cases: Sequence[Case]) -> list[Trial]:
        prompt = self._prompt(changes)
        runs = self._runs[prompt]
        missing = [case for case in cases if case.id not in runs]
        trials = await self._evaluator.evaluate(prompt, missing, "Experimenting")
        runs.update((trial.case.id, trial) for trial in trials)
        return [runs[case.id] for case in cases]

    def _prompt(self, changes: Changes) -> str:
        return self._editor.apply(self._kept + changes)


def describe(changes: Collection[Change]) -> str:
    left_out = " and ".join(_quoted(change.text) for change in changes if change.start is not None)
    nudged = "with a nudge to use its tools" if any(change.start is None for change in changes) else ""
    return ", and ".join(filter(None, [left_out and f"without {left_out}", nudged]))


def _quoted(sentence: str) -> str:
    return repr(sentence if len(sentence) <= _QUOTED_CHARACTERS else f"{sentence[:_QUOTED_CHARACTERS]}…")


def _gain(old: Trial, new: Trial) -> int:
    return 0 if old.passed is None else beside(old, new).is_shown_right - old.passed


def _by_kind(failures: Sequence[Trial]) -> list[list[Trial]]:
    """By fault and tool. Those that are alone of their kind make one more group."""
    groups: dict[object, list[Trial]] = defaultdict(list)
    for trial in failures:
        call, verdict = wrong_call(trial), trial.verdict
        failed = tuple(name for name, score in verdict.scores_by(*OWNERS).items() if score.passed is False)
        groups[verdict.fault or failed, verdict.cause, call and call.name].append(trial)
    kinds = [group for group in groups.values() if len(group) > 1]
    alone = [group[0] for group in groups.values() if len(group) == 1]
    return [*kinds, alone] if alone else kinds


def _looked(trial: Trial) -> bool:
    return any(call.is_evidence and not call.by_agent for call in trial.calls)


def _split(changes: Changes, count: int) -> list[Changes]:
    return [changes[len(changes) * n // count : len(changes) * (n + 1) // count] for n in range(count)]


def _by_echo(sentences: Sequence[Change], probes: Sequence[Trial]) -> list[Change]:
    """First those whose words the failures share."""
    said = [
        [trial.case.question, trial.turn.answer, [[call.name, call.args] for call in trial.calls]] for trial in probes
    ]
    seen = set(words(" ".join(leaves(said))))

    def echo(sentence: Change) -> float:
        own = words(sentence.text)
        return len(seen.intersection(own)) / (len(own) + 1)

    return sorted(sentences, key=echo, reverse=True)
