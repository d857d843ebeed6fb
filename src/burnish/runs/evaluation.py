"""Running a prompt on cases and judging what it did."""

from collections.abc import Sequence
from dataclasses import dataclass

from burnish.golden.cases import Case
from burnish.quality.judge import Judge
from burnish.quality.verdict import Verdict
from burnish.records import Record
from burnish.runs.expectations import for_the_judge
from burnish.runs.runner import AgentRunner, Hints
from burnish.sessions.record import Session, Turn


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

    async def evaluate(self, prompt: str, cases: Sequence[Case], label: str, hints: Hints | None = None) -> list[Trial]:
        """The judge sees neither the hints nor anything unredacted."""
        # Every run comes before any verdict, so that a local model keeps each prompt's prefix cached.
        runs = await self.runner.runs(prompt, cases, label, hints)
        sessions, shown = [run.session for run in runs], list(cases)
        if redactor := self.runner.redactor:
            pairs = zip(cases, runs, strict=True)
            shown = [for_the_judge(case, run.session.turns[-1], run.lacks, redactor) for case, run in pairs]
        verdicts = await self.judge.judge_all(sessions, shown)
        return [
            Trial(case=case, session=session, verdict=verdict)
            for case, session, verdict in zip(cases, sessions, verdicts, strict=True)
        ]
