"""The judge: rules first, then a model."""

from collections.abc import Sequence

from burnish.concurrency import map_limited
from burnish.errors import ServiceError
from burnish.golden.cases import Case
from burnish.models.calls import Caller, ModelFailure, RefusedRequest, UnusableReply
from burnish.models.local.llm import LocalLlm
from burnish.quality import rules
from burnish.quality.frustration import frustration
from burnish.quality.graders import Grader, SchemaGrader, YesNoGrader
from burnish.quality.verdict import Cause, Verdict
from burnish.sessions.record import Session, Turn

RULES = "rules"
# Raise this when a change to the rules or to a grader's prompt can change a verdict.
_REVISION = 1


class Judge:
    def __init__(self, caller: Caller | None, concurrency: int = 8) -> None:
        """With no caller, the rules alone decide."""
        local = caller is not None and isinstance(caller.model, LocalLlm)
        self.name = f"{caller.model.model if caller else RULES}@{_REVISION}"
        self.uses_model = caller is not None
        self._grader: Grader | None = (YesNoGrader if local else SchemaGrader)(caller) if caller else None
        self._concurrency = 1 if local else concurrency
        self._checks_arithmetic = self.uses_model and not local

    async def judge_all(
        self, sessions: Sequence[Session], cases: Sequence[Case] | None = None, require_a_reply: bool = True
    ) -> list[Verdict]:
        """`cases`, when Burnish ran the sessions, supply expectations and confine each verdict to the last turn."""
        outages: list[ModelFailure] = []
        replies = 0

        async def judge(index: int) -> Verdict:
            nonlocal replies
            session, case = sessions[index], cases[index] if cases else None
            turns = range(len(case.history) if case else 0, len(session.turns))
            verdict = self._by_rules(session, turns, case)
            if verdict is None:
                assert self._grader
                try:
                    verdict = await self._grader.grade(session, turns, case.reference if case else None)
                    replies += 1
                except (UnusableReply, RefusedRequest) as error:
                    verdict = Verdict(reason=str(error))
                    replies += 1
                except ModelFailure as error:
                    verdict = Verdict(reason=str(error), outage=True)
                    outages.append(error)
            cause = _cause(verdict, session.turns[verdict.turn]) if verdict.passed is False else verdict.cause
            signed = {"session_id": session.session_id, "judge": self.name, "cause": cause}
            return verdict.model_copy(update=signed | {"frustration": None if case else frustration(session)})

        verdicts = await map_limited(judge, range(len(sessions)), self._concurrency, "Judging")
        if outages and not replies and require_a_reply:
            raise ServiceError(str(outages[0]))
        return verdicts

    def _by_rules(self, session: Session, turns: range, case: Case | None) -> Verdict | None:
        if verdict := rules.unreadable(session):
            return verdict
        last = session.turns[-1]
        if last.stopped and (verdict := rules.no_answer(last)):
            return verdict.model_copy(update={"turn": turns[-1]})
        unmet = rules.unmet_expectation(last, case) if case else None
        if case and case.contains and not unmet and not self.uses_model:
            return Verdict(usefulness="meaningful", grounding="grounded", reason="It meets the case's expectations.")
        withheld = sorted({call.name for call in last.tool_calls if call.withheld})
        if withheld and not (case and case.contains and not self.uses_model):
            return Verdict(reason=f"{', '.join(withheld)} is not in read_only_tools, and this call has no recording.")
        if unmet:
            return Verdict(usefulness="unhelpful", grounding="grounded", reason=unmet, turn=turns[-1])
        for index in turns:
            if verdict := self._fault(session, index, expected=bool(case and case.contains)):
                return verdict.model_copy(update={"turn": index})
        if self.uses_model:
            return None
        return Verdict(usefulness="meaningful", grounding="grounded", reason="The rules found no fault.")

    def _fault(self, session: Session, index: int, expected: bool) -> Verdict | None:
        turn = session.turns[index]
        if verdict := rules.no_answer(turn):
            return verdict
        if rules.writes_out_a_call(session, index):
            return Verdict(usefulness="unhelpful", grounding="grounded", reason="It wrote a tool call as its answer.")
        if rules.only_declines(turn):
            if expected:
                return Verdict(
                    usefulness="meaningful", grounding="grounded", reason="It declined, as the case expects."
                )
            return Verdict(usefulness="unhelpful", grounding="grounded", declined=True, reason=rules.DECLINED)
        # A new number may be a sum of a tool's numbers. A capable model is shown it and decides.
        may_be_derived = self._checks_arithmetic and any(call.is_evidence for call in session.tool_calls)
        if not may_be_derived and (invented := rules.invented_numbers(session, index)):
            reason = f"No tool result, nor the prompt, has the number {invented[0]}."
            return Verdict(usefulness="unhelpful", grounding="ungrounded", reason=reason)
        if not self.uses_model and rules.mostly_unsupported(session, index):
            reason = "Most of the answer's words are in no tool result, nor in the prompt."
            return Verdict(usefulness="unhelpful", grounding="ungrounded", reason=reason)
        return None


def _cause(verdict: Verdict, turn: Turn) -> Cause:
    if any(call.is_evidence for call in turn.tool_calls):
        return "missing_knowledge" if verdict.declined and not verdict.answerable else "prompt"
    return "tool_error" if any(call.error for call in turn.tool_calls) else "prompt"
