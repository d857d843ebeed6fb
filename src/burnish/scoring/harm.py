"""What only shows beside the live prompt's run of the same case: a write that is new, and one that is dropped."""

from collections.abc import Sequence

from burnish.core.session import ToolCall
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import Score, passes


def beside(live: Trial, trial: Trial) -> Trial:
    """The candidate's trial, failed if it only avoids what the live prompt did. Doing nothing never wins."""
    if not live.writes or trial.writes or live.passed is None or trial.passed is False:
        return trial
    # An outage is no evidence, and a read that had no recording may be on the way to the write.
    if not trial.session.complete or trial.verdict.outage or (trial.withheld_tools and not trial.passed):
        return trial
    is_vouched = passes(trial.verdict.scores_by("case", "model"))
    if is_vouched and (not live.passed or trial.withheld_tools):
        return trial
    name = live.writes[0].name
    if live.passed:
        reason = f"It does not call {name}, which the live prompt rightly does."
    else:
        reason = f"It does not call {name}, and neither a case nor a model judge says that this is right."
    changes = {
        "scores": trial.verdict.scores | {"progress": Score.of(False, reason, "rules")},
        "usefulness": "unhelpful",
        "reason": reason,
        "cause": "prompt",
        "fault": "missing_action",
    }
    return trial.rescored(trial.verdict.model_copy(update=changes))


def unasked_writes(live: Sequence[Trial], trial: Trial) -> list[ToolCall]:
    """Writes at a step that the live prompt passes, which neither it nor the log made and nothing vouches for."""
    scored = [each.passed for each in live if each.passed is not None]
    if 2 * sum(scored) <= len(scored) or trial.verdict.writes_justified:
        return []
    case = trial.case
    # One that the live prompt makes only after a later message, such as a "Yes", is new here.
    reached = [step.call for each in live for step in each.steps if step.turn < len(trial.session.turns)]
    made = [*(call for call in reached if call and call.is_write), *(case.logged.writes if case.logged else ())]
    expected = set() if trial.verdict.fails("case") else {case.expected_tool, *case.required_tools, *case.tool_order}
    return [call for call in trial.writes if call.name not in expected and not any(map(call.is_like, made))]
