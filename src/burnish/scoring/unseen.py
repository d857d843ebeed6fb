"""Evidence that a judge is not shown. An answer that may rest on it is neither right nor wrong."""

from burnish.core.session import Attachment, Session, ToolCall
from burnish.core.text import leaves
from burnish.scoring.scorer import Context, Judge, one_score
from burnish.scoring.verdict import Score, Verdict

_HIDDEN_BY_THE_PLUGIN = "[REDACTED]"


def attachments_of(session: Session) -> list[Attachment]:
    return [each for turn in session.turns for each in (*turn.attachments, *turn.answer_attachments)]


def unseen_attachment(judge: Judge, context: Context) -> Verdict | None:
    """The judge's verdict, if it would have to guess. A hosted model is shown those that were kept."""
    unseen = [each for each in attachments_of(context.session) if judge.source != "model" or not each.is_kept]
    if not unseen:
        return None
    why = "only a hosted judge is shown" if unseen[0].is_kept else "the record does not hold"
    reason = f"It has an attachment ({(unseen[0].mime_type or 'of unknown type')[:60]}) that {why}."
    return one_score("judge", Score.of(None, reason, "rules"))


def allowing_for_lost_findings(verdict: Verdict, session: Session) -> Verdict:
    if verdict.grounding != "ungrounded" or not (lost := [call.name for call in session.tool_calls if _is_lost(call)]):
        return verdict
    reason = f"The answer may rest on what {lost[0]} found, which was not recorded."
    scores = verdict.scores | {"grounding": Score.of(None, reason, verdict.scores["grounding"].by)}
    if any(score.passed is False for score in scores.values()):
        return verdict.model_copy(update={"scores": scores, "grounding": None})
    return verdict.unscored(reason)


def _is_lost(call: ToolCall) -> bool:
    return (call.built_in and call.result is None and not call.error) or _HIDDEN_BY_THE_PLUGIN in leaves(call.result)
