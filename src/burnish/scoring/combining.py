"""Combining each scorer's verdict on a session into one verdict."""

from collections.abc import Sequence
from typing import Any

from burnish.cases.steps import Cutter
from burnish.core.outage import has_crashed, is_callers_fault
from burnish.core.session import Session, ToolCall
from burnish.privacy import placeholders
from burnish.scoring.declining import excuse
from burnish.scoring.frustration import frustration
from burnish.scoring.rules import no_answer
from burnish.scoring.scorer import Context, one_score
from burnish.scoring.verdict import JUDGES, Cause, Score, Verdict

WHOLE = "complete"
_ABOUT_THE_STEP = ("fault", "argument", "rule")
_CANNOT_RUN = "it has no code, its state was redacted, or it waits for a person or a later result"
_NO_SCORE = "No score applies to it. Name a judge, a scorer or an outcome_signal that does."


def crashed(context: Context) -> Verdict | None:
    if not has_crashed(session := context.session):
        return None
    verdict = one_score(WHOLE, Score.of(False, f"The agent crashed: {session.failure}", "rules"))
    cause = "prompt" if any(map(is_callers_fault, session.turns[-1].tool_calls)) else "tool_error"
    return verdict.model_copy(update={"turn": len(session.turns) - 1, "cause": cause})


def is_a_crash(verdict: Verdict) -> bool:
    return WHOLE in verdict.scores and verdict.scores[WHOLE].passed is False


def unreadable(session: Session) -> Verdict | None:
    """An unscored verdict, if the session is no evidence either way."""
    cause: Cause | None = None
    if not session.turns:
        reason = "The session has no turns."
    elif not session.complete:
        reason = f"The session is incomplete: {session.failure or 'it has no end'}"
        cause = "tool_error" if any(call.error for call in session.turns[-1].tool_calls) else None
    elif session.truncated:
        reason = "The log cut the session short, so the evidence is not whole."
    else:
        return None
    return one_score(WHOLE, Score.of(None, reason, "rules")).model_copy(update={"cause": cause})


def unusable(context: Context) -> Verdict | None:
    """A failing verdict if the last reply was cut off or is missing. That needs no judge."""
    last = context.session.turns[-1]
    made_a_call = any(step.call for step in context.steps if step.turn == context.turns[-1])
    did_nothing = not (made_a_call or last.answer_attachments or (last.answer or "").strip())
    verdict = no_answer(last) if last.stopped or did_nothing else None
    return verdict and verdict.model_copy(update={"turn": context.turns[-1]})


def combined(verdicts: Sequence[Verdict], context: Context) -> Verdict:
    judged = next((each for each in verdicts if each.scores_by(*JUDGES)), None) or Verdict(reason="")
    merged = judged.model_copy(
        update={
            "session_id": context.session.session_id,
            "scores": {name: score for verdict in verdicts for name, score in verdict.scores.items()},
            **{name: any(getattr(each, name) for each in verdicts) for name in ("outage", "writes_required")},
            "answer_required_by": [name for each in verdicts for name in each.answer_required_by],
            "frustration": None if context.case else frustration(context.session),
        }
    )
    agreeing = [each for each in verdicts if each.passed is merged.passed]
    changes: dict[str, Any] = {"reason": _reason(merged, agreeing, context), **_aspects(merged)}
    if merged.passed is False and context.session.turns:
        changes |= _placed(merged, agreeing, context)
        changes["excuse"] = excuse(merged.model_copy(update=changes), context)
    elif merged.passed:
        changes |= dict.fromkeys(("cause", "step", *_ABOUT_THE_STEP))
        if (upsetting := merged.failed_turn) is not None:
            changes["cause"] = _cause(merged, context.session.turns[upsetting].tool_calls)
    return merged.model_copy(update=changes)


def _reason(verdict: Verdict, agreeing: Sequence[Verdict], context: Context) -> str:
    # A label or a signal says only that it went badly. Another scorer may say why.
    reasons = [each.reason for each in agreeing[: 2 if verdict.outcome is False else 1]]
    if verdict.passed is None and context.proposed and all(each.scores_by("case") for each in agreeing):
        reasons.insert(0, _why_withheld(context.proposed[0]))
    return " ".join(reasons) or _NO_SCORE


def _aspects(verdict: Verdict) -> dict[str, Any]:
    """Adjusts usefulness and grounding, so that they are "meaningful" and "grounded" exactly when scorers pass."""
    passed = verdict.passed_by_scorers
    if verdict.usefulness == "meaningful" and verdict.grounding == "grounded":
        return {} if passed else {"usefulness": None if passed is None else "partial"}
    if verdict.usefulness is None and verdict.grounding is None and passed is not None:
        return {"usefulness": "meaningful" if passed else "unhelpful", "grounding": "grounded"}
    return {}


def _placed(verdict: Verdict, failures: Sequence[Verdict], context: Context) -> dict[str, Any]:
    """The first wrong step that any scorer names, its turn, and the likely cause."""
    steps = {step.number: step for step in context.steps}
    named = [each.step for each in failures if each.step in steps and each.step is not None]
    by_judge = verdict.fails(*JUDGES)
    in_scope = [step for step in steps.values() if not by_judge or step.turn == verdict.turn]
    rejected = [step.number for step in in_scope if step.call and is_callers_fault(step.call)]
    changes: dict[str, Any] = {}
    if named:
        step = steps[min(named)]
        changes = {"step": step.number, "turn": step.turn}
        if step.number != verdict.step:
            # The judge's findings are about the step that it named.
            changes |= dict.fromkeys(_ABOUT_THE_STEP)
    elif rejected and not verdict.fails("model"):
        return {"step": rejected[0], "turn": steps[rejected[0]].turn, "fault": "wrong_arguments", "cause": "prompt"}
    elif not by_judge:
        last = context.turns[-1] if context.case else Cutter(context.session, context.read_only).likeliest_fault().turn
        changes = {"turn": last}
    calls = context.session.turns[changes.get("turn", verdict.turn)].tool_calls
    return changes | {"cause": verdict.cause or (_cause(verdict, calls) if by_judge else "prompt")}


def _cause(verdict: Verdict, calls: Sequence[ToolCall]) -> Cause:
    if any(call.is_evidence for call in calls):
        return "missing_knowledge" if verdict.declined and not verdict.answerable else "prompt"
    return "tool_error" if any(call.error for call in calls) else "prompt"


def _why_withheld(call: ToolCall) -> str:
    if call.is_write:
        return (
            f"{call.name} was not run, because it is not in read_only_tools. "
            "Only a hosted model judge, a scorer or expected_tool can score a proposed call."
        )
    why = "its arguments were redacted" if placeholders(call.args) else _CANNOT_RUN
    return f"{call.name} was not run ({why}), and this call has no recording."
