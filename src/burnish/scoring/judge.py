"""The judge: rules first, then a model, then the user's rubric."""

from collections.abc import Sequence

from burnish.cases.case import Case
from burnish.core.concurrency import map_limited
from burnish.core.errors import InputError, ServiceError
from burnish.core.records import digest
from burnish.core.session import Session
from burnish.local.grader import LocalGrader
from burnish.local.llm import LocalLlm
from burnish.models.calls import Caller, UnusableReply
from burnish.models.meter import ModelFailure, RefusedRequest
from burnish.scoring import rules
from burnish.scoring.asides import without_asides
from burnish.scoring.frustration import frustration
from burnish.scoring.graders import Grader, SchemaGrader
from burnish.scoring.refusals import only_declines, refuses
from burnish.scoring.rubric import grade
from burnish.scoring.verdict import Cause, Verdict

RULES = "rules"
# Raise this when a change to the rules, or to a grader's questions, weights or encoder, can change a verdict.
_REVISION = 1


class Judge:
    def __init__(self, caller: Caller | None, concurrency: int = 8, rubric: str | None = None) -> None:
        """With no caller, the rules alone decide."""
        self._rubric = (rubric or "").strip()
        if self._rubric and caller is None:
            raise InputError("A rubric needs a model as the judge. Name one with --judge-model or judge_model_id.")
        local = caller is not None and isinstance(caller.model, LocalLlm)
        suffix = f"+{digest(self._rubric)[:8]}" if self._rubric else ""
        self.name = f"{caller.model.model if caller else RULES}@{_REVISION}{suffix}"
        self.uses_model = caller is not None
        self._caller = caller
        self._grader: Grader | None = (LocalGrader if local else SchemaGrader)(caller) if caller else None
        self._concurrency = 1 if local else concurrency
        self._checks_arithmetic = self.uses_model and not local

    async def judge_all(
        self,
        sessions: Sequence[Session],
        cases: Sequence[Case] | None = None,
        require_a_reply: bool = True,
        grounding_only: bool = False,
    ) -> list[Verdict]:
        """`cases`, when Burnish ran the sessions, supply expectations and confine each verdict to the last turn.

        With `grounding_only`, a local model is spared the slow question, and usefulness may be left unscored.
        """
        outages: list[ModelFailure] = []
        replies = 0

        async def judge(index: int) -> Verdict:
            nonlocal replies
            session, case = without_asides(sessions[index]), cases[index] if cases else None
            turns = range(len(case.history) if case else 0, len(session.turns))
            verdict = self._by_rules(session, turns, case)
            try:
                # The teacher needs to know whether a wrong answer could have been right.
                teaching = verdict is None and case is not None
                if verdict is None:
                    verdict = await self._by_model(session, turns, case, grounding_only)
                    replies += 1
                if verdict.passed is False and (verdict.declined or teaching) and not grounding_only:
                    verdict = await self._explained(verdict, session, logged=case is None)
            except (UnusableReply, RefusedRequest) as error:
                # A failure stands when the model cannot say what caused it.
                verdict = verdict or Verdict(reason=str(error))
                replies += 1
            except ModelFailure as error:
                verdict = Verdict(reason=str(error), outage=True)
                outages.append(error)
            upset = None if case else frustration(session)
            verdict = verdict.model_copy(update={"session_id": session.session_id, "judge": self.name})
            return _with_cause(verdict.model_copy(update={"frustration": upset}), session)

        # One prompt's sessions go together, for the model's prefix cache.
        order = sorted(range(len(sessions)), key=lambda index: sessions[index].instruction or "")
        verdicts = dict(zip(order, await map_limited(judge, order, self._concurrency, "Judging"), strict=True))
        if outages and not replies and require_a_reply:
            raise ServiceError(str(outages[0]))
        return [verdicts[index] for index in range(len(sessions))]

    def _by_rules(self, session: Session, turns: range, case: Case | None) -> Verdict | None:
        if verdict := rules.unreadable(session):
            return verdict
        last = session.turns[-1]
        if last.stopped and (verdict := rules.no_answer(last)):
            return verdict.model_copy(update={"turn": turns[-1]})
        unmet = rules.unmet_expectation(last, case) if case else None
        if case and case.contains and not unmet and not self.uses_model:
            return Verdict(usefulness="meaningful", grounding="grounded", reason="It meets the case's expectations.")
        if case and not unmet and rules.made_the_expected_call(last, case):
            return Verdict(
                usefulness="meaningful", grounding="grounded", reason="It made the call that the case expects."
            )
        if (withheld := rules.withheld(last)) and not (case and case.contains and not self.uses_model):
            return Verdict(reason=withheld)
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
        if only_declines(turn) and not rules.invented_placeholder(session, index):
            if expected:
                reason = "It declined, as the case expects."
                return Verdict(usefulness="meaningful", grounding="grounded", reason=reason)
            return Verdict(usefulness="unhelpful", grounding="grounded", declined=True, reason=rules.DECLINED)
        if self.uses_model:
            return None
        invention = self._invention(session, index)
        if not invention and rules.mostly_unsupported(session, index):
            invention = "Most of the answer's words are in no tool result, nor in the prompt."
        if not (declined := refuses(turn)) and not invention:
            return None
        return Verdict(
            usefulness="unhelpful" if declined else "meaningful",
            grounding="ungrounded" if invention else "grounded",
            declined=declined,
            reason=invention or rules.DECLINED,
        )

    def _invention(self, session: Session, index: int) -> str | None:
        # A new number may be a sum of a tool's numbers. A capable model is shown it and decides.
        may_be_derived = self._checks_arithmetic and any(call.is_evidence for call in session.tool_calls)
        if not may_be_derived and (invented := rules.invented_numbers(session, index)):
            return f"No tool result, nor the prompt, has the number {invented[0]}."
        return rules.invented_placeholder(session, index)

    async def _by_model(self, session: Session, turns: range, case: Case | None, grounding_only: bool) -> Verdict:
        assert self._grader and self._caller
        reference = case.reference if case else None
        for index in turns:
            if invention := self._invention(session, index):
                # The model still says how useful the answer would have been.
                verdict = await self._grader.grade(session, range(index, index + 1), reference, grounding_only)
                return verdict.model_copy(update={"grounding": "ungrounded", "reason": invention})
        verdict = await self._grader.grade(session, turns, reference, grounding_only)
        if self._rubric and verdict.usefulness == "meaningful":
            graded = await grade(self._caller, self._rubric, session)
            if not graded.passed:
                fault = {"reason": graded.reason, "turn": turns[-1], "answerable": True} if verdict.passed else {}
                return verdict.model_copy(update={"usefulness": "partial", **fault})
        return verdict

    async def _explained(self, failure: Verdict, session: Session, logged: bool) -> Verdict:
        """In Burnish's own runs, the teacher finds out whether a question has an answer at all."""
        if self._grader is None:
            return failure
        if failure.answerable is None and any(call.is_evidence for call in session.turns[failure.turn].tool_calls):
            failure = failure.model_copy(update={"answerable": await self._grader.answerable(session, failure.turn)})
        in_doubt = logged and session.instruction and failure.grounding == "grounded" and not failure.answerable
        if in_doubt and await self._grader.out_of_scope(session, failure.turn):
            return failure.model_copy(update={"cause": "out_of_scope"})
        return failure


def _with_cause(verdict: Verdict, session: Session) -> Verdict:
    if verdict.cause or verdict.failed_turn is None:
        return verdict
    calls = session.turns[verdict.failed_turn].tool_calls
    cause: Cause = "prompt"
    if any(call.is_evidence for call in calls):
        cause = "missing_knowledge" if verdict.declined and not verdict.answerable else "prompt"
    elif any(call.error for call in calls):
        cause = "tool_error"
    return verdict.model_copy(update={"cause": cause})
