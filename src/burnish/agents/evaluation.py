"""Running a prompt on cases and scoring what it did."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from burnish.cases.case import Case, redacted
from burnish.core.candidate import join
from burnish.core.session import Session
from burnish.privacy import Redactor
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import Score, Verdict

if TYPE_CHECKING:
    # These load ADK, which a command that only reads records should not pay for.
    from burnish.agents.runner import AgentRunner, Hints
    from burnish.scoring.panel import Panel


@dataclass(frozen=True)
class Evaluator:
    runner: AgentRunner
    panel: Panel
    written: Sequence[Case] = ()
    """The owner's cases, unredacted. A trial stores a redacted copy, and rerunning that copy runs the original."""

    async def evaluate(self, prompt: str, cases: Sequence[Case], label: str, hints: Hints | None = None) -> list[Trial]:
        """No scorer sees the hints, the prompt or anything unredacted."""
        if not cases:
            return []
        redactor = self.runner.redactor or Redactor()
        originals = {case.id: case for case in self.written}
        cases = [_unredacted(case, originals.get(case.id), redactor) for case in cases]
        # Every run comes before any verdict, so that a local model keeps each prompt's prefix cached.
        runs = await replace(self.runner, redactor=redactor).runs(prompt, cases, label, hints)
        shown = [(_redacted(case, redactor), run.session, run.checked) for case, run in zip(cases, runs, strict=True)]
        verdicts = await self.score(prompt, shown)
        return [
            Trial(case=case, session=session, verdict=verdict)
            for (case, session, _), verdict in zip(shown, verdicts, strict=True)
        ]

    async def score(self, prompt: str, runs: Sequence[tuple[Case, Session, Score | None]]) -> list[Verdict]:
        return await self.panel.score_runs(join(self.runner.source.team(prompt).parts), runs)

    def striking(self, sentences: Sequence[str]) -> Evaluator:
        return replace(self, panel=self.panel.striking(sentences)) if sentences else self


def _redacted(case: Case, redactor: Redactor) -> Case:
    """Redacts a case and keeps its id, because callers match trials to cases by id."""
    return redacted(case, redactor).model_copy(update={"id": case.id})


def _unredacted(case: Case, original: Case | None, redactor: Redactor) -> Case:
    return original if original and _redacted(original, redactor) == case else case
