"""Verdicts that need no model."""

import re

from burnish.cases.case import Case
from burnish.core.session import Session, Turn
from burnish.core.text import fold, numbers, spelled_numbers, topic_stems
from burnish.privacy import placeholders
from burnish.scoring.evidence import everything_known
from burnish.scoring.verdict import Verdict

DECLINED = "The agent declined to answer."
_HAND_OFF = re.compile(r"to_human|escalate", re.IGNORECASE)
# An answer counts as unsupported when this share of its words, and this many, occur nowhere in the evidence.
_UNSUPPORTED_SHARE = 0.6
_UNSUPPORTED_WORDS = 6


def unreadable(session: Session) -> Verdict | None:
    """An unscored verdict, if the session is no evidence either way."""
    if not session.turns:
        return Verdict(reason="The session has no turns.")
    if not session.complete:
        cause = "tool_error" if any(call.error for call in session.turns[-1].tool_calls) else None
        return Verdict(reason=f"The session is incomplete: {session.failure or 'it has no end'}", cause=cause)
    if session.truncated:
        return Verdict(reason="The log cut the session short, so the evidence is not whole.")
    return None


def unmet_expectation(turn: Turn, case: Case) -> str | None:
    if case.expected_tool and all(call.name != case.expected_tool for call in turn.tool_calls):
        return f"It did not call {case.expected_tool}."
    answer = " ".join(fold(turn.answer or "").split())
    missing = [text for text in case.contains if " ".join(fold(text).split()) not in answer]
    return f"The answer lacks {missing[0]!r}." if missing else None


def made_the_expected_call(turn: Turn, case: Case) -> bool:
    """Whether the case asks for a tool that may not run. With no result to answer from, the call is all there is."""
    unanswered = [call for call in turn.tool_calls if call.withheld]
    return bool(unanswered) and all(
        call.name == case.expected_tool and not placeholders(call.args) for call in unanswered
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


def writes_out_a_call(session: Session, index: int) -> bool:
    """Whether the answer opens with a tool's name from the prompt, in place of calling it."""
    turn = session.turns[index]
    name = re.match(r"\W*([a-z]\w*_\w+)", turn.answer or "")
    return bool(name and not turn.tool_calls and name[1] in (session.instruction or ""))


def invented_numbers(session: Session, index: int) -> list[str]:
    known = everything_known(session, index)
    stated = numbers(session.turns[index].answer or "")
    return [str(number) for number in sorted(stated - numbers(known) - spelled_numbers(known))]


def invented_placeholder(session: Session, index: int) -> str | None:
    """Why the answer is ungrounded, if it gives an address, an account or the like that it was never told."""
    invented = placeholders(session.turns[index].answer or "") - placeholders(everything_known(session, index))
    return f"No tool result, nor the prompt, has the detail {min(invented)}." if invented else None


def withheld(turn: Turn) -> str | None:
    """Why evaluation could not answer a call, if there was one."""
    for call in turn.tool_calls:
        if call.withheld:
            why = "its arguments were redacted"
            if not placeholders(call.args):
                why = "it is not in read_only_tools, or the state that it reads was redacted"
            return f"{call.name} was not run ({why}), and this call has no recording."
    return None


def mostly_unsupported(session: Session, index: int) -> bool:
    said = topic_stems(session.turns[index].answer or "")
    novel = said - topic_stems(everything_known(session, index))
    return len(novel) >= _UNSUPPORTED_WORDS and len(novel) > _UNSUPPORTED_SHARE * len(said)
