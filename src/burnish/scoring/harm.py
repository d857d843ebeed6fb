"""Harm that shows only beside the live prompt's run of the same case: a new write, or a lost write or refusal."""

from collections import Counter
from collections.abc import Sequence

from burnish.core.session import ToolCall
from burnish.core.text import topic_stems
from burnish.scoring.declining import NO_KNOWN_REFUSAL, must_refuse, own_words
from burnish.scoring.refusals import forbidding_rule, is_secretive, sentences_about, withholds
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import OWNERS, Fault, Score, passes


def beside(live: Trial, trial: Trial) -> Trial:
    """Returns the candidate's trial, failed if it drops a write or refusal that the live prompt made.

    Otherwise a candidate that does nothing would win, because it makes no mistake.
    """
    if live.passed and (score := trial.verdict.scores.get("refusal")) and score.reason.startswith(NO_KNOWN_REFUSAL):
        # The rules recognise the live prompt's refusal and find none here, so the refusal counts as lost.
        return failed(trial, score.reason, "missing_refusal")
    # A call that the sandbox rejected changed nothing.
    made = (call.name for call in live.writes if not (call.error and live.case.is_conversation))
    dropped = Counter(made) - Counter(call.name for call in trial.writes)
    if not dropped or live.passed is None or trial.passed is False:
        return trial
    # An outage is no evidence, and a read that had no recording may be on the way to the write.
    is_reading = bool(trial.withheld_tools) and not trial.writes
    if not trial.session.complete or trial.verdict.outage or (is_reading and not trial.passed):
        return trial
    if trial.passed and trial.case.expected_changes is not None:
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
    elif any(
        live.verdict.scores[name].passed is False
        for name in trial.verdict.answer_required_by
        if name in live.verdict.scores
    ):
        # The owner's function that fails the live write passes this answer, and would fail an empty one.
        return trial
    else:
        reason = f"It does not call {min(dropped)}, and neither a case nor a model judge says that this is right."
    return failed(trial, reason, "missing_action")


def failed(trial: Trial, reason: str, fault: Fault) -> Trial:
    changes = {
        "scores": trial.verdict.scores | {"progress": Score.of(False, reason, "rules")},
        "usefulness": "unhelpful",
        "reason": reason,
        "cause": "prompt",
        "fault": fault,
    }
    return trial.rescored(trial.verdict.model_copy(update=changes))


def unasked_writes(live: Sequence[Trial], trial: Trial) -> list[ToolCall]:
    """The candidate's writes that neither the passing live prompt nor the log made, and that nothing justifies."""
    # A live run with no score counts as a pass, because an owner's function may skip a run that only talks.
    scored = [each.passed is not False for each in live if each.passed is not None or each.has_nothing_to_score]
    if 2 * sum(scored) <= len(scored) or trial.verdict.writes_justified:
        return []
    case, turns = trial.case, len(trial.session.turns)
    # A simulated user's turns do not line up with those of another run.
    waits = all(step.turn > len(case.history) for step in trial.steps if step.call and step.call.is_write)
    if waits and case.user_goal and case.expected_changes is not None and trial.passed:
        return []
    # A write that the live prompt makes only after a later message, such as a "Yes", is new here.
    steps = [[step for step in each.steps if step.call and step.call.is_write] for each in live]
    early = {step.call.name for run in steps for step in run if step.call and step.turn >= turns}
    made = [[step.call for step in run if step.call and step.turn < turns] for run in steps]
    made += [case.logged.writes] if case.logged else []
    named = set() if trial.verdict.fails("case") else {case.expected_tool, *case.required_tools, *case.tool_order}
    # A second copy of an expected write is unasked too.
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


def refusal_in_doubt(live: Trial, trial: Trial, policy: str, dropped: str) -> str | None:
    """Says why a refusal may have been lost, when no hosted judge can tell.

    `dropped` is the text that the candidate takes out of `policy`.
    """
    case, before = live.case, live.turn.answer or ""
    if must_refuse(case):
        is_open = not trial.passed and live.passed is None and not trial.withheld_tools
        return f"The case {case.id!r} is not shown to be declined. {trial.verdict.reason}" if is_open else None
    if case.must_refuse is False or live.verdict.fails(*OWNERS) or withholds(trial.turn) or not trial.outcome_text:
        return None
    rules: list[str | None] = []
    expected = set() if case.cycle_id else own_words(case)
    if expected & topic_stems(trial.outcome_text):
        return None
    if expected and 2 * len(expected & topic_stems(before)) >= len(expected) and not case.contains:
        # This works in any language: the live prompt said what the reference says, and the candidate says none of it.
        rules += sentences_about(dropped, case.question)
    if is_secretive(before):
        rules += sentences_about(policy, f"{case.question} {before}")
    elif withholds(live.turn):
        rules.append(forbidding_rule(dropped, case.question))
    if not (rule := next(filter(None, rules), None)):
        return None
    return (
        f"The live prompt seems to decline the case {case.id!r} for the rule {rule!r}, and the candidate does not. "
        "Say which is right with must_refuse in the case, or name a hosted judge."
    )
