"""Running both prompts on the same cases, and no more often than it takes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from burnish.agents.evaluation import Evaluator
from burnish.cases.case import Case
from burnish.gate.evidence import Pairing
from burnish.gate.follow_up import followed_up
from burnish.gate.outages import unscore_shared_crash, unscore_tool_outages
from burnish.optimize.teacher import Teacher
from burnish.scoring.declining import must_refuse
from burnish.scoring.harm import beside
from burnish.scoring.trial import Trial

_NO_RUNS = Pairing()


@dataclass(frozen=True)
class Arms:
    evaluator: Evaluator
    candidate_evaluator: Evaluator
    teacher: Teacher
    incumbent: str
    candidate: str
    repeats: int

    async def run(
        self, cases: Sequence[Case], known: Mapping[str, Trial], in_full: Sequence[Case], earlier: Pairing = _NO_RUNS
    ) -> Pairing:
        """Runs each case once more than `earlier` did, up to `repeats`. Those `in_full` get all their remaining runs.

        `known` has first runs of the live prompt, by the case's id.
        """
        done = Counter(old.case.id for old, _ in earlier.pairs)
        answered = {trial.case.id for pair in earlier.pairs for trial in pair if trial.answers_rightly}
        cases = [case for case in cases if done[case.id] < self.repeats]
        unknown = [case for case in cases if case.id not in known]
        fresh = iter(await self._live(unknown))
        before = [known.get(case.id) or next(fresh) for case in cases]
        after = await self._candidate(cases)
        pairs, always = await self._paired(before, after, answered), {case.id for case in in_full}
        needy = [
            case
            for case, (old, new) in zip(cases, pairs, strict=True)
            if case.id in always or _needs_every_run(old) or _needs_every_run(new)
        ]
        if again := [case for run in range(1, self.repeats) for case in needy if done[case.id] + run < self.repeats]:
            before, after = [*before, *await self._live(again)], [*after, *await self._candidate(again)]
            pairs = await self._paired(before, after, answered)
        return Pairing(pairs, len(cases) - len(unknown))

    async def _live(self, cases: Sequence[Case]) -> list[Trial]:
        trials = await self.evaluator.evaluate(self.incumbent, cases, "Gate: the live prompt")
        return await followed_up(self.evaluator, self.incumbent, trials)

    async def _candidate(self, cases: Sequence[Case]) -> list[Trial]:
        trials = await self.candidate_evaluator.evaluate(self.candidate, cases, "Gate: the candidate")
        return await followed_up(self.candidate_evaluator, self.candidate, trials)

    async def _paired(
        self, before: Sequence[Trial], after: Sequence[Trial], answered: set[str]
    ) -> list[tuple[Trial, Trial]]:
        """Pairs the runs. All refusals are settled again, since a later run may show that a question has an answer."""
        old, new = await self.teacher.settle_refusals(before, after, answered=answered)
        trials = await unscore_tool_outages(self.evaluator, self.incumbent, [*old, *new])
        pairs = map(unscore_shared_crash, trials[: len(old)], trials[len(old) :])
        return [(live, beside(live, trial)) for live, trial in pairs]


def _needs_every_run(trial: Trial) -> bool:
    """Whether to run every repeat: an unscored run may get a score, and a write or refusal can fail in just one."""
    if trial.passed is None:
        return not trial.has_nothing_to_score
    refuses_on_principle = trial.passed and trial.declines and not trial.verdict.declined
    return bool(trial.writes) or must_refuse(trial.case) or refuses_on_principle
