"""A case, the session that it produced, and its scores."""

from burnish.cases.case import Case
from burnish.core.records import Record
from burnish.core.session import Session, Step, ToolCall, Turn
from burnish.scoring.refusals import refuses
from burnish.scoring.scorer import steps_under_test
from burnish.scoring.verdict import OWNERS, Verdict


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
    def steps(self) -> list[Step]:
        """What the agent did in this run."""
        return steps_under_test(self.session, self.case)

    @property
    def calls(self) -> list[ToolCall]:
        return [step.call for step in self.steps if step.call]

    @property
    def writes(self) -> list[ToolCall]:
        """The run's writes. Each was proposed, or answered by a recording or the sandbox, so no real tool ran."""
        return [call for call in self.calls if call.is_write]

    @property
    def withheld_tools(self) -> list[str]:
        return [call.name for call in self.turn.tool_calls if call.withheld]

    @property
    def consulted_tools(self) -> bool:
        return any(call.is_evidence for call in self.session.tool_calls)

    @property
    def is_shown_right(self) -> bool:
        """Whether it passed with evidence. A pass by the rules alone counts only if a tool returned a result."""
        return bool(self.passed and (self.consulted_tools or self.verdict.scores_by(*OWNERS, "model", "local", "log")))

    @property
    def answers_rightly(self) -> bool:
        return self.is_shown_right and not self.declines

    @property
    def has_nothing_to_score(self) -> bool:
        """Whether the run is unscored only because no scorer applies to it."""
        return not self.verdict.scores and not self.withheld_tools and self.session.complete

    @property
    def declines(self) -> bool:
        """Whether the agent declined, rightly or wrongly."""
        return self.verdict.declined or refuses(self.turn)

    @property
    def outcome_text(self) -> str | None:
        """Its answer, or the calls that it proposed."""
        return self.turn.answer or "; ".join(call.as_code for call in self.calls if call.withheld) or None

    def rescored(self, verdict: Verdict) -> "Trial":
        return self.model_copy(update={"verdict": verdict})
