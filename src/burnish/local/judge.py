"""A verdict from small models: an encoder for grounding, and narrow questions read from the probability of Yes."""

from dataclasses import dataclass

from burnish.core.session import Session, Usefulness
from burnish.core.text import numbers, topic_words
from burnish.local.claims import claims
from burnish.local.grounding import Support, measure, unknown_words
from burnish.models.calls import Caller
from burnish.models.meter import UnusableReply
from burnish.scoring import rules
from burnish.scoring.asides import without_asides
from burnish.scoring.evidence import Excerpts, Known, one_line, results_of, sources
from burnish.scoring.refusals import refuses
from burnish.scoring.scorer import JUDGE_REVISION, Context
from burnish.scoring.verdict import Source, Verdict

_YES_OR_NO = "You check a support agent's replies. Reply with Yes or No."
_CORRECT = "Is the reply a correct answer to the question, according to the reference?"
_CLAIMS = "Does the reply state a fact, or say that something was done?"
_PLAIN = "Reply with Yes or No."
_ANSWERS = "Can the answer to the question be found or inferred from the text?"
# On _ANSWERS a small model leans hard towards No unless the words match, so any real doubt means Yes.
_PERHAPS = 0.03

# These bound the time that a session takes. Lengths are in characters.
_MAX_TURNS = 3
_REFERENCE = 450
_REPLY = 400
_QUESTION = 300
_EARLIER = 160


@dataclass(frozen=True)
class LocalJudge:
    """The rules and the small models are one judge here, because neither is good enough alone."""

    caller: Caller
    source: Source = "local"

    @property
    def name(self) -> str:
        return f"{self.caller.model.model}@{JUDGE_REVISION}"

    async def score(self, context: Context) -> Verdict | None:
        """Returns None for a proposed call, which a small model cannot judge."""
        if context.proposed:
            return None
        session, case = without_asides(context.session), context.case
        known = Known(session)
        for index in context.turns:
            if verdict := rules.plain_fault(known, index, case):
                verdict = verdict.model_copy(update={"turn": index})
                return await self._explained(verdict, session) if verdict.declined else verdict
        verdict = await self._graded(known, context)
        scores = {name: score.model_copy(update={"by": self.source}) for name, score in verdict.scores.items()}
        verdict = verdict.model_copy(update={"scores": scores})
        # The teacher needs to know whether a wrong answer could have been right.
        is_in_doubt = verdict.passed is False and (verdict.declined or case) and not context.grounding_only
        return await self._explained(verdict, session) if is_in_doubt else verdict

    async def _graded(self, known: Known, context: Context) -> Verdict:
        session = known.session
        reference = context.case.reference if context.case else None
        for index in context.turns:
            if invention := rules.invented_detail(known, index):
                # The model still says how useful the answer would have been.
                verdict = await self._grade_turn(session, index, reference, context.grounding_only)
                found = verdict.model_dump(exclude={"scores"})
                return Verdict(**found | {"grounding": "ungrounded", "reason": invention})
        return await self._grade(known, context.turns, reference, context.grounding_only)

    async def _explained(self, failure: Verdict, session: Session) -> Verdict:
        if not any(call.is_evidence for call in session.turns[failure.turn].tool_calls):
            return failure
        try:
            return failure.model_copy(update={"answerable": await self._answerable(session, failure.turn)})
        except UnusableReply:
            # The failure stands even if the model cannot say what caused it.
            return failure

    async def _grade(self, known: Known, turns: range, reference: str | None, grounding_only: bool) -> Verdict:
        riskiest = sorted(turns[:-1], key=lambda index: -len(unknown_words(known, index)))[: _MAX_TURNS - 1]
        for index in [*sorted(riskiest), turns[-1]]:
            verdict = await self._grade_turn(known.session, index, reference, grounding_only)
            if verdict.passed is False or verdict.grounding == "ungrounded":
                return verdict
        if len(turns) <= _MAX_TURNS:
            return verdict
        reason = f"The rules found no fault in {len(turns)} answers, nor the model in the {_MAX_TURNS} that it read."
        return verdict.model_copy(update={"reason": reason})

    async def _answerable(self, session: Session, index: int) -> bool:
        results = Excerpts(results_of(session, index)).about(_topic(session, index), _REFERENCE)
        return await self._answers(results, session, index) >= _PERHAPS

    async def _grade_turn(self, session: Session, index: int, reference: str | None, grounding_only: bool) -> Verdict:
        evidence = Excerpts(sources(session, index, reference))
        support = await measure(self.caller, session, index, reference) if evidence else None
        fault = support.fault if support else await self._claim_without_evidence(session, index)
        declined = refuses(session.turns[index])
        usefulness: Usefulness | None
        confidences = [support.confidence] if support else []
        if declined:
            usefulness, reason = "unhelpful", rules.DECLINED
        elif grounding_only:
            usefulness, reason = None, "The answer follows from the evidence."
        elif not _needs_an_answer(session, index):
            usefulness, reason = "meaningful", "No answer was needed, and nothing was invented."
        elif support:
            correct = await self._correct(session, index, evidence)
            usefulness, reason = await self._usefulness(session, index, evidence, support, correct)
            confidences.append(max(correct, 1 - correct))
        else:
            usefulness, reason = "meaningful" if fault else "partial", "The question was left open."
        return Verdict(
            usefulness=usefulness,
            grounding="ungrounded" if fault else "grounded",
            reason=fault or reason,
            turn=index,
            declined=declined,
            confidence=round(min(confidences), 3) if confidences else None,
        )

    async def _claim_without_evidence(self, session: Session, index: int) -> str | None:
        answer = session.turns[index].answer or ""
        claimed = bool(claims(answer))
        if claimed and len(answer) <= _EARLIER:
            claimed = await self._ask(f"{_question(session, index)}Reply: {one_line(answer)}\n\n{_CLAIMS}") >= 0.5
        return "The answer makes a claim, and neither a tool result nor the prompt supports it." if claimed else None

    async def _correct(self, session: Session, index: int, evidence: Excerpts) -> float:
        reply = one_line(session.turns[index].answer or "", _REPLY)
        reference = evidence.about(f"{_topic(session, index)} {reply}", _REFERENCE)
        return await self._ask(f"Reference: {reference}\n\n{_question(session, index)}Reply: {reply}\n\n{_CORRECT}")

    async def _usefulness(
        self, session: Session, index: int, evidence: Excerpts, support: Support, correct: float
    ) -> tuple[Usefulness, str]:
        reply = one_line(session.turns[index].answer or "", _REPLY)
        if correct >= 0.5:
            # "You have 5 days left", from "up to 5 days roll over", has the right words and fools the question above.
            borrowed = evidence.fits(_REFERENCE) and any(map(numbers, support.doubted))
            if borrowed and await self._answerable(session, index) is False:
                return "unhelpful", "The reply gives a figure, but the tool results do not answer the question."
            return "meaningful", f"The answer follows from the evidence (p={correct:.2f})."
        if correct < _PERHAPS:
            return "unhelpful", f"The reply does not answer the question (p={correct:.2f} that it does)."
        # The question above marks down a recital, even one that holds the answer.
        if not support.doubted and await self._answers(reply, session, index) >= 0.5:
            return "meaningful", "The reply repeats evidence that holds the answer."
        return "partial", f"The reply may not answer the question (p={correct:.2f} that it does)."

    async def _answers(self, text: str, session: Session, index: int) -> float:
        return await self.caller.probability_of_yes(_PLAIN, f"Text: {text}\n\n{_question(session, index)}{_ANSWERS}")

    async def _ask(self, question: str) -> float:
        return await self.caller.probability_of_yes(_YES_OR_NO, question)


def _needs_an_answer(session: Session, index: int) -> bool:
    """A greeting or a thank-you needs none. Nor does a turn that asks for something, which the user then gives."""
    turn = session.turns[index]
    asks_back = index < len(session.turns) - 1 and ("?" in (turn.answer or "") or not turn.tool_calls)
    return not asks_back and bool(turn.tool_calls or "?" in turn.user or len(topic_words(turn.user)) > 1)


def _topic(session: Session, index: int) -> str:
    return " ".join(turn.user for turn in session.turns[max(index - 1, 0) : index + 1])


def _question(session: Session, index: int) -> str:
    """The question and the exchange before it, which a follow-up depends on."""
    earlier = "".join(
        f"User: {one_line(turn.user, _EARLIER)}\nAgent: {one_line(turn.answer or '', _EARLIER)}\n"
        for turn in session.turns[max(index - 1, 0) : index]
    )
    return f"{earlier}Question: {one_line(session.turns[index].user, _QUESTION)}\n\n"
