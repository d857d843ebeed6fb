"""Runs of the live prompt that a cycle has already paid for, and that can stand in for the gate's first."""

from collections.abc import Sequence

from burnish.agents.evaluation import Evaluator
from burnish.cases.case import Case
from burnish.core.outage import finds_nothing, is_callers_fault
from burnish.core.session import ToolCall
from burnish.gate.cases import GateCases
from burnish.privacy import placeholders
from burnish.scoring.trial import Trial

# Mining sets these, and no run depends on them.
_BOOKKEEPING = {"id", "role", "cycle_id", "conversation", "category", "user", "generated", "recorded_calls"}


async def reusable(
    known: Sequence[Trial], cases: GateCases, evaluator: Evaluator, prompt: str, is_rescored: bool
) -> dict[str, Trial]:
    """The runs that can be reused, by the id of the gate's case. `is_rescored` if the standard has since changed."""
    # These cases were picked for how a run went, so reusing that run is biased unless every run would be the same.
    others = [*cases.earlier_failures, *cases.guards] if evaluator.runner.repeats_exactly(prompt) else []
    by_question = {trial.case.content_hash: trial for trial in reversed(known)}
    trials = {
        case.id: trial.model_copy(update={"case": case})
        for case in (*cases.held_out, *others)
        if (trial := by_question.get(case.content_hash)) and _is_a_run_of(case, trial)
    }
    # A case with a reference is scored again, because a reference counts for less once a cycle has adopted its case.
    judge = evaluator.panel.name
    again = [each for each in trials.values() if is_rescored or each.case.reference or each.verdict.judge != judge]
    runs = [(trial.case, trial.session, trial.verdict.scores.get("expectations")) for trial in again]
    verdicts = await evaluator.score(prompt, runs) if runs else []
    return trials | {trial.case.id: trial.rescored(verdict) for trial, verdict in zip(again, verdicts, strict=True)}


def _is_a_run_of(case: Case, trial: Trial) -> bool:
    """Whether the trial had the same inputs as the candidate will. Its result plays no part, outages aside."""
    ran, wanted = (each.model_dump_json(exclude=_BOOKKEEPING) for each in (trial.case, case))
    recorded = trial.case.recorded_calls
    return (
        ran == wanted
        # The traffic had the real value, and the candidate will get its placeholder.
        and not placeholders(ran)
        and (recorded == case.recorded_calls or not (recorded or trial.withheld_tools))
        and not (trial.passed is None and (trial.verdict.outage or not trial.session.complete))
        and not any(map(_may_be_an_outage, trial.calls))
    )


def _may_be_an_outage(call: ToolCall) -> bool:
    return call.has_failed and not (is_callers_fault(call) or finds_nothing(call))
