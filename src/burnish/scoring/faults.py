"""Plain titles for failures, made from the kind of fault and the tool. They hold none of the user's words."""

from collections.abc import Sequence
from statistics import fmean

from burnish.core.outage import reports_an_outage
from burnish.core.session import Session, Step, ToolCall
from burnish.scoring.combining import WHOLE, is_a_crash
from burnish.scoring.verdict import JUDGES, OUTCOMES, Fault, Verdict

_OF_A_CALL: dict[Fault, str] = {
    "wrong_action": "The agent calls {} unasked or against the policy",
    "wrong_arguments": "The agent gives {} wrong arguments",
    "unconfirmed_action": "The agent calls {} without a required check or confirmation",
    "wrong_refusal": "The agent calls {} when it should help",
    "missing_refusal": "The agent calls {} when it should refuse or hand over",
    "broken_rule": "The agent breaks a rule of the policy in calling {}",
}
_OF_ANY_STEP: dict[Fault, str] = {
    "wrong_action": "The agent makes a change unasked or against the policy",
    "wrong_arguments": "The agent gives a tool wrong arguments",
    "unconfirmed_action": "The agent acts without a required check or confirmation",
    "missing_action": "The agent does not do what the user asked for",
    "wrong_refusal": "The agent refuses when it should help",
    "missing_refusal": "The agent goes on when it should refuse or hand over",
    "false_claim": "The agent says things that no tool result supports",
    "no_lookup": "The agent answers or gives up without using its tools",
    "wrong_answer": "The agent's answer is wrong or beside the point",
    "broken_rule": "The agent breaks a rule of the policy",
    "not_found": "The tools do not hold the answer",
    "out_of_scope": "Users ask for things outside the agent's scope",
    "tool_down": "A tool is down",
}


def wrong_step(session: Session, verdict: Verdict) -> Step | None:
    """The step that a scorer named, or the end of the turn that a judge failed. None if no scorer placed the fault."""
    if verdict.passed is not False:
        return None
    if verdict.step is not None:
        return next((step for step in session.steps if step.number == verdict.step), None)
    in_turn = [step for step in session.steps if step.turn == verdict.turn]
    return in_turn[-1] if in_turn and verdict.fails(*JUDGES) else None


def without_misleading_rules(sessions: Sequence[Session], verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Leaves out what the rules found in rated sessions, if they fault the good ones as often as the bad ones.

    The rules take a required refusal or a correct sum for a fault. Then their findings do not explain a bad outcome.
    """
    good, bad = ([each.fails("rules") for each in verdicts if each.outcome is outcome] for outcome in (True, False))
    if not (any(good) and bad) or fmean(good) < fmean(bad):
        return list(verdicts)

    def by_outcome(session: Session, verdict: Verdict) -> Verdict:
        if verdict.outcome is not False or WHOLE in verdict.scores or verdict.fails("owner") or not session.turns:
            return verdict
        scores = verdict.scores_by(*OUTCOMES)
        turn = max((step.turn for step in session.steps if step.call), default=len(session.turns) - 1)
        reason = " ".join(score.reason for score in scores.values())
        return Verdict(session_id=verdict.session_id, scores=scores, reason=reason, turn=turn, judge=verdict.judge)

    return list(map(by_outcome, sessions, verdicts))


def failed_calls(session: Session) -> list[ToolCall]:
    return [call for call in session.tool_calls if call.has_failed]


def error_title(call: ToolCall) -> str:
    return f"{call.name} is down or times out" if reports_an_outage(call) else f"{call.name} returns an error"


def fault_title(session: Session, verdict: Verdict) -> str | None:
    """The title of a failed session's fault. None if a tool's error is all that is known to be wrong."""
    step = wrong_step(session, verdict)
    call, calls = step.call if step else None, session.turns[verdict.turn].tool_calls
    checks = [name for name, score in verdict.scores_by("owner", "case").items() if score.passed is False]
    if is_a_crash(verdict):
        return "The agent crashes"
    if checks and not verdict.fails("model"):
        tool = f", at {(call or calls[-1]).name}" if call or (calls and not step) else ""
        return f"The agent fails your check {checks[0]}{tool}"
    if _is_about_an_error(session, verdict, call):
        return None
    if verdict.fault:
        return (
            _OF_A_CALL[verdict.fault].format(call.name)
            if call and verdict.fault in _OF_A_CALL
            else _OF_ANY_STEP[verdict.fault]
        )
    if verdict.passed_by_scorers is not False:
        return (
            f"The outcome is bad after the agent calls {calls[-1].name}"
            if calls
            else "The outcome is bad, and no scorer says why"
        )
    return _title_of_an_answer(session, verdict)


def _is_about_an_error(session: Session, verdict: Verdict, call: ToolCall | None) -> bool:
    if verdict.passed_by_scorers is not False or verdict.cause == "tool_error":
        return bool(failed_calls(session))
    return bool(call and call.has_failed and verdict.fault in (None, "wrong_arguments"))


def _title_of_an_answer(session: Session, verdict: Verdict) -> str:
    """For the rules and the local judge, which name no fault."""
    turn = session.turns[verdict.turn]
    tool = turn.tool_calls[-1].name if turn.tool_calls else None
    if turn.stopped:
        return "The agent's reply is cut off or blocked"
    if not turn.answer:
        return f"The agent hands over with {tool}" if verdict.declined and tool else "The agent gives no answer"
    if verdict.declined:
        if verdict.cause == "missing_knowledge" and tool:
            return f"The agent finds no answer with {tool}"
        return f"The agent declines after calling {tool}" if tool else "The agent declines without calling a tool"
    return _OF_ANY_STEP["false_claim" if verdict.grounding == "ungrounded" else "wrong_answer"]
