"""Running changed prompts on development failures, and telling a cure from chance."""

from collections import defaultdict
from collections.abc import Sequence

from burnish.agents.evaluation import Evaluator
from burnish.cases.case import Case
from burnish.core.candidate import Candidate
from burnish.core.records import digest
from burnish.core.sign_test import net_gain_p
from burnish.optimize.changes import Changes, Editor
from burnish.optimize.diagnosis import Cure, Lead
from burnish.scoring.harm import beside
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import OWNERS

PAIRS_PER_LOOK = 4
_MOST_LOOKS = 6
# Far below the usual 0.05, because several leads are tested, and each may get several looks.
_LEVEL = 0.005
_WORTH_ANOTHER_LOOK = 0.4


class Lab:
    """Caches runs by prompt and case. Only a significance test makes fresh ones."""

    def __init__(self, evaluator: Evaluator, editor: Editor) -> None:
        self.editor = editor
        self.repeats_exactly = evaluator.runner.repeats_exactly(editor.team.prompt)
        self.runs: dict[str, dict[str, Trial]] = defaultdict(dict)
        """By prompt and case."""
        self._evaluator = evaluator

    def known(self, changes: Changes) -> dict[str, Trial]:
        return self.runs[self.editor.apply(changes)]

    async def run(self, changes: Changes, cases: Sequence[Case]) -> list[Trial]:
        runs = self.known(changes)
        missing = [case for case in cases if case.id not in runs]
        runs.update((trial.case.id, trial) for trial in await self._evaluate(changes, missing))
        return [runs[case.id] for case in cases]

    async def cured(self, changes: Changes, failures: Sequence[Trial]) -> list[Trial]:
        trials = await self.run(changes, [trial.case for trial in failures])
        return [old for old, new in zip(failures, trials, strict=True) if beside(old, new).is_shown_right]

    async def is_better(self, new: Changes, old: Changes, cases: Sequence[Case]) -> bool:
        """Whether `new` is significantly better. Both prompts run afresh, a few cases at a time, until it is clear."""
        gains: list[int] = []
        seen = any(case.id in self.known(new) for case in cases)
        self._evaluator.panel.forget()
        for look in range(_MOST_LOOKS if cases else 0):
            places = range(look * PAIRS_PER_LOOK, (look + 1) * PAIRS_PER_LOOK)
            batch, laps = [cases[n % len(cases)] for n in places], [n // len(cases) for n in places]
            after = await self._afresh(new, batch, [lap + seen for lap in laps])
            if not gains and not any(trial.passed for trial in after):
                return False
            gains += map(_gain, await self._afresh(old, batch, [lap + 1 for lap in laps]), after)
            if not _LEVEL < (p_value := net_gain_p(gains)) <= _WORTH_ANOTHER_LOOK:
                return p_value <= _LEVEL
        return False

    def cure(self, lead: Lead, changes: Changes, failures: Sequence[Trial]) -> Cure:
        """Builds a cure from runs already made. `changes` are all that were applied; `failures` are the runs before."""
        runs = self.known(changes)
        pairs = [(old, beside(old, runs[old.case.id])) for old in failures if old.case.id in runs]
        failed = [(old, new) for old, new in pairs if old.passed is False and new.passed is not None]
        cured = [old for old, new in failed if new.is_shown_right]
        return Cure(
            **dict(lead),
            by_owner=2 * sum(trial.verdict.fails(*OWNERS) for trial in cured) > len(cured),
            fixed_share=len(cured) / max(len(failed), 1),
            prompt_hash=digest(self.editor.apply(changes)),
            trials=[new for _, new in pairs],
        )

    async def _afresh(self, changes: Changes, cases: Sequence[Case], blank_lines: Sequence[int]) -> list[Trial]:
        """Runs cases with blank lines added to the prompt, because a model at a low temperature repeats its slips."""
        found: dict[int, Trial] = {}
        for count in sorted(set(blank_lines)):
            places = [place for place, each in enumerate(blank_lines) if each == count]
            found |= zip(places, await self._evaluate(changes, [cases[place] for place in places], count), strict=True)
        runs = self.known(changes)
        for trial in found.values():
            runs.setdefault(trial.case.id, trial)
        return [found[place] for place in range(len(cases))]

    async def _evaluate(self, changes: Changes, cases: Sequence[Case], blank_lines: int = 0) -> list[Trial]:
        prompt = self.editor.apply(changes)
        self._evaluator.runner.meter.note_tried(prompt)
        if blank_lines:
            # The lines hold a space, because a section's empty lines are trimmed.
            parts = self.editor.of(prompt).team.parts
            prompt = (
                Candidate.of(prompt).with_texts({p: t + " \n" * blank_lines + " " for p, t in parts.items()}).prompt
            )
        return await self._evaluator.evaluate(prompt, cases, "Experimenting")


def _gain(old: Trial, new: Trial) -> int:
    return 0 if old.passed is None else beside(old, new).is_shown_right - old.passed
