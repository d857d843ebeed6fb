"""Running a prompt on cases and judging what it did."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from burnish.agents.expectations import for_the_judge
from burnish.cases.case import Case, redacted
from burnish.core.records import Record
from burnish.core.session import Session, Turn
from burnish.privacy import Redactor
from burnish.scoring.verdict import Verdict

if TYPE_CHECKING:
    # They load ADK, which reading a record must not.
    from burnish.agents.runner import AgentRunner, Hints
    from burnish.scoring.judge import Judge


class Trial(Record):
    case: Case
    session: Session
    verdict: Verdict

    @property
    def turn(self) -> Turn:
        return self.session.turns[-1]

    @property
    def passed(self) -> bool | None:
        return self.verdict.passed

    @property
    def consulted_tools(self) -> bool:
        return any(call.is_evidence for call in self.session.tool_calls)

    @property
    def withheld_tools(self) -> list[str]:
        return [call.name for call in self.turn.tool_calls if call.withheld]


@dataclass(frozen=True)
class Evaluator:
    runner: AgentRunner
    judge: Judge
    written: Sequence[Case] = ()
    """The cases that a person wrote. A trial holds its case redacted, and running that again runs the original."""

    async def evaluate(self, prompt: str, cases: Sequence[Case], label: str, hints: Hints | None = None) -> list[Trial]:
        """The judge sees neither the hints nor anything unredacted."""
        redactor = self.runner.redactor or Redactor()
        originals = {case.id: case for case in self.written}
        cases = [_unredacted(case, originals.get(case.id), redactor) for case in cases]
        # Every run comes before any verdict, so that a local model keeps each prompt's prefix cached.
        runs = await replace(self.runner, redactor=redactor).runs(prompt, cases, label, hints)
        shown = [
            for_the_judge(case, run.session.turns[-1], run.lacks, redactor, self.runner.config.read_only_tools)
            for case, run in zip(cases, runs, strict=True)
        ]
        verdicts = await self.judge.judge_all([run.session for run in runs], shown)
        return [
            Trial(case=_redacted(case, redactor), session=run.session, verdict=verdict)
            for case, run, verdict in zip(cases, runs, verdicts, strict=True)
        ]


def _redacted(case: Case, redactor: Redactor) -> Case:
    """It keeps its id, by which callers match a trial to the case that they gave."""
    return redacted(case, redactor).model_copy(update={"id": case.id})


def _unredacted(case: Case, original: Case | None, redactor: Redactor) -> Case:
    return original if original and _redacted(original, redactor) == case else case
