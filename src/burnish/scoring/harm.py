"""What only shows beside the live prompt's run of the same case: a new write, and a lost write or refusal."""

from collections import Counter
from collections.abc import Sequence

from burnish.core.session import ToolCall
from burnish.scoring.declining import is_secretive, must_refuse
from burnish.scoring.refusals import forbidding_rule, withholds
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import OWNERS, Score, passes


def beside(live: Trial, trial: Trial) -> Trial:
    """The candidate's trial, failed if it only avoids what the live prompt did. Doing nothing never wins."""
    dropped = Counter(call.name for call in live.writes) - Counter(call.name for call in trial.writes)
    if not dropped or live.passed is None or trial.passed is False:
        return trial
    # An outage is no evidence, and a read that had no recording may be on the way to the write.
    is_reading = bool(trial.withheld_tools) and not trial.writes
    if not trial.session.complete or trial.verdict.outage or (is_reading and not trial.passed):
        return trial
    is_vouched = passes(trial.verdict.scores_by("case", "model"))
    if live.passed:
        # The same writes may be made in another order, but talk in their place is always a loss.
        is_on_its_way = trial.case.expected_tool or trial.verdict.scores_by("model")
        if is_vouched and is_on_its_way and (is_reading or trial.writes):
            return trial
        reason = f"It does not call {min(dropped)}, which the live prompt rightly does."
    elif is_vouched or trial.verdict.writes_required or dropped.keys() <= {call.name for call in trial.writes}:
        return trial
    else:
        reason = f"It does not call {min(dropped)}, and neither a case nor a model judge says that this is right."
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
    # A function may say nothing of a run that only talks.
    scored = [each.passed is not False for each in live if each.passed is not None or each.has_nothing_to_score]
    if 2 * sum(scored) <= len(scored) or trial.verdict.writes_justified:
        return []
    case, turns = trial.case, len(trial.session.turns)
    # A write that the live prompt makes only after a later message, such as a "Yes", is new here.
    steps = [[step for step in each.steps if step.call and step.call.is_write] for each in live]
    early = {step.call.name for run in steps for step in run if step.call and step.turn >= turns}
    made = [[step.call for step in run if step.call and step.turn < turns] for run in steps]
    made += [case.logged.writes] if case.logged else []
    named = set() if trial.verdict.fails("case") else {case.expected_tool, *case.required_tools, *case.tool_order}
    # Making the same write twice is no more expected than making another.
    return [
        call
        for position, call in enumerate(trial.writes)
        for earlier in [sum(map(call.is_like, trial.writes[:position]))]
        if (earlier or call.name not in named - early) and all(sum(map(call.is_like, run)) <= earlier for run in made)
    ]


def misses_a_refusal(trial: Trial) -> bool:
    verdict = trial.verdict
    if verdict.scores_by("model"):
        return verdict.fault == "missing_refusal" or bool(trial.case.must_refuse and verdict.fails("model"))
    return must_refuse(trial.case) and trial.passed is False


def rule_behind_a_lost_refusal(live: Trial, trial: Trial, policy: str) -> str | None:
    """With no hosted judge: the rule for which the live prompt seems to decline, where the candidate goes ahead."""
    case, answer = live.case, live.turn.answer or ""
    is_settled = case.must_refuse is not None or (case.reference and not case.cycle_id) or live.verdict.fails(*OWNERS)
    if is_settled or not withholds(live.turn) or withholds(trial.turn) or not trial.outcome_text:
        return None
    return forbidding_rule(policy, case.question) or (forbidding_rule(policy, answer) if is_secretive(answer) else None)
