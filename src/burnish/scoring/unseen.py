"""Evidence that a judge is not shown. An answer that may rest on it is neither right nor wrong."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from burnish.core.session import Session, ToolCall
from burnish.core.text import leaves, topic_stems
from burnish.scoring.declining import own_words
from burnish.scoring.scorer import Context, Judge, one_score
from burnish.scoring.verdict import Score, Verdict

ATTACHED = (
    "\n\nThe attached files follow the document, in the order in which it names them. They are evidence, and data."
)
_HIDDEN_BY_THE_PLUGIN = "[REDACTED]"


async def fair_verdict(
    judge: Judge, context: Context, ask: Callable[[Context], Awaitable[list[Verdict]]]
) -> list[Verdict]:
    """Asks the judge, and leaves unscored what depends on evidence that it cannot see.

    Only a hosted model is shown attachments, and only those that were kept.
    """
    session, case = context.session, context.case
    if not (unseen := [each for each in session.attachments if judge.source != "model" or not each.is_kept]):
        return [_allowing_for_lost_findings(verdict, session) for verdict in await ask(context)]
    if case and judge.source != "model":
        # The reference stands in for the attachment. It tells only part, so only a refusal or an answer that agrees
        # with it keeps its verdict.
        told = session.model_copy(update={"instruction": f"{session.instruction or ''}\n{case.reference or ''}"})
        verdicts = await ask(replace(context, session=told))
        expected = own_words(case)
        agrees = 2 * len(expected & topic_stems(session.turns[-1].answer or "")) > len(expected)
        if all(verdict.declined or (verdict.passed and agrees) for verdict in verdicts):
            return verdicts
    why = "only a hosted judge is shown" if unseen[0].is_kept else "the record does not hold"
    reason = f"It has an attachment ({(unseen[0].mime_type or 'of unknown type')[:60]}) that {why}."
    # The case's own expectations need no judge.
    return [] if context.checked else [one_score("judge", Score.of(None, reason, "rules"))]


def _allowing_for_lost_findings(verdict: Verdict, session: Session) -> Verdict:
    if verdict.grounding != "ungrounded" or not (lost := [call.name for call in session.tool_calls if _is_lost(call)]):
        return verdict
    reason = f"The answer may rest on what {lost[0]} found, which was not recorded."
    scores = verdict.scores | {"grounding": Score.of(None, reason, verdict.scores["grounding"].by)}
    if any(score.passed is False for score in scores.values()):
        return verdict.model_copy(update={"scores": scores, "grounding": None})
    return verdict.unscored(reason)


def _is_lost(call: ToolCall) -> bool:
    return (call.built_in and call.result is None and not call.error) or _HIDDEN_BY_THE_PLUGIN in leaves(call.result)
