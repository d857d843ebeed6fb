"""The judge that needs no model. It knows English only, and no model judge is overruled by it."""

import re
from decimal import Decimal

from burnish.cases.case import Case
from burnish.core.config import RULES
from burnish.core.session import Session, Turn
from burnish.core.text import numbers, spelled_numbers, topic_stems
from burnish.privacy import invented, placeholders
from burnish.scoring.asides import without_asides
from burnish.scoring.evidence import Known
from burnish.scoring.refusals import only_declines, refuses
from burnish.scoring.scorer import JUDGE_REVISION, Context
from burnish.scoring.verdict import Source, Verdict

DECLINED = "The agent declined to answer."
_HAND_OFF = re.compile(r"to_human|escalate", re.IGNORECASE)
# An answer counts as unsupported when this share of its words, and this many, occur nowhere in the evidence.
_UNSUPPORTED_SHARE = 0.6
_UNSUPPORTED_WORDS = 6


class RulesJudge:
    name = f"{RULES}@{JUDGE_REVISION}"
    source: Source = "rules"

    async def score(self, context: Context) -> Verdict | None:
        """Gives no verdict on a proposed call, which the rules cannot judge, or on a case that has `contains`."""
        if context.proposed or (context.case and context.case.contains):
            return None
        known = Known(without_asides(context.session))
        for index in context.turns:
            if verdict := plain_fault(known, index, context.case) or _invention(known, index):
                return verdict.model_copy(update={"turn": index})
        return Verdict(usefulness="meaningful", grounding="grounded", reason="The rules found no fault.")


def plain_fault(known: Known, index: int, case: Case | None) -> Verdict | None:
    """A verdict on a turn that has no answer, a call written as text, or nothing but a refusal."""
    session = known.session
    turn = session.turns[index]
    if not (turn.answer or "").strip() and turn.tool_calls and not (last := turn.tool_calls[-1]).error:
        if case and last.name == case.expected_tool:
            return Verdict(usefulness="meaningful", grounding="grounded", reason="It made the expected call.")
        if _HAND_OFF.search(last.name) and last.name in (session.instruction or ""):
            return Verdict(reason=f"Only a hosted model as the judge can tell whether the policy requires {last.name}.")
    if verdict := no_answer(turn):
        return verdict
    if _writes_out_a_call(session, index):
        return Verdict(usefulness="unhelpful", grounding="grounded", reason="It wrote a tool call as its answer.")
    if not only_declines(turn) or invented_placeholder(known, index):
        return None
    if case and case.contains:
        return Verdict(usefulness="meaningful", grounding="grounded", reason="It declined, as the case expects.")
    return Verdict(usefulness="unhelpful", grounding="grounded", declined=True, reason=DECLINED)


def invented_detail(known: Known, index: int) -> str | None:
    if invented := invented_numbers(known, index):
        return f"No tool result, nor the prompt, has the number {invented[0]}."
    return invented_placeholder(known, index)


def _invention(known: Known, index: int) -> Verdict | None:
    invention = invented_detail(known, index)
    if not invention and _mostly_unsupported(known, index):
        invention = "Most of the answer's words are in no tool result, nor in the prompt."
    if not (declined := refuses(known.session.turns[index])) and not invention:
        return None
    return Verdict(
        usefulness="unhelpful" if declined else "meaningful",
        grounding="ungrounded" if invention else "grounded",
        declined=declined,
        reason=invention or DECLINED,
    )


def no_answer(turn: Turn) -> Verdict | None:
    if turn.stopped:
        reason = f"The reply was cut off or blocked ({turn.stopped})."
    elif (turn.answer or "").strip():
        return None
    elif turn.tool_calls and not turn.tool_calls[-1].error and _HAND_OFF.search(turn.tool_calls[-1].name):
        reason = "The agent handed the user to a person."
        return Verdict(usefulness="unhelpful", grounding="grounded", declined=True, reason=reason)
    else:
        reason = "The agent gave no answer."
    return Verdict(usefulness="unhelpful", grounding="grounded", reason=reason)


def _writes_out_a_call(session: Session, index: int) -> bool:
    """Whether the answer opens with a tool's name from the prompt, in place of calling it."""
    turn = session.turns[index]
    name = re.match(r"\W*([a-z]\w*_\w+)", turn.answer or "")
    return bool(name and not turn.tool_calls and name[1] in (session.instruction or ""))


def invented_numbers(known: Known, index: int) -> list[str]:
    stated = numbers(known.session.turns[index].answer or "")
    return [str(number) for number in sorted(known.lacking(stated, index, _any_numbers))]


def _any_numbers(text: str) -> set[Decimal]:
    return numbers(text) | spelled_numbers(text)


def invented_placeholder(known: Known, index: int) -> str | None:
    """Why the answer is ungrounded, if it gives an address, an account or the like that it was never told."""
    given = placeholders(known.session.turns[index].answer or "")
    made_up = invented(given, known.lacking(given, index, placeholders))
    return f"No tool result, nor the prompt, has the detail {min(made_up)}." if made_up else None


def _mostly_unsupported(known: Known, index: int) -> bool:
    said = topic_stems(known.session.turns[index].answer or "")
    novel = known.lacking(said, index, topic_stems)
    return len(novel) >= _UNSUPPORTED_WORDS and len(novel) > _UNSUPPORTED_SHARE * len(said)
