"""The one check that needs a model: judge_rubric."""

from collections.abc import Callable
from typing import Any

from burnish.contracts.checks import Run
from burnish.contracts.contract import RUBRIC, read_contracts
from burnish.contracts.holding import Held
from burnish.contracts.result import CheckReport, Result
from burnish.contracts.traces import Selection, hold_trace
from burnish.errors import BudgetError, ServiceError
from burnish.models.calls import Caller, RefusedRequest, UnusableReply
from burnish.privacy import Redactor
from burnish.progress import log, track
from burnish.quality.rubric import grade


async def graded(held: Held, judge: Caller, redactor: Redactor) -> Result:
    """The result with the rubric applied too. A run that cannot pass anyway, for lack of evidence, is not sent."""
    result = held.result

    def changed(**changes: Any) -> Result:
        skipped = [key for key in result.skipped_checks if key != RUBRIC]
        return result.model_copy(update={"judge_model": judge.model.model, "skipped_checks": skipped} | changes)

    def left_open(status: str, reason: str) -> Result:
        return changed(
            passed=False,
            status=status,
            unverified_checks=[*result.unverified_checks, RUBRIC],
            reasons=[*result.reasons, f"{RUBRIC}: Not graded. {redactor.text(reason)}".strip()],
        )

    if not result.judge_rubric:
        return result
    if Run(held.session).gaps:
        return left_open(result.status, "")
    try:
        verdict = await grade(judge, result.judge_rubric, held.session)
    except BudgetError:
        raise
    except (UnusableReply, RefusedRequest) as error:
        return left_open("failed" if result.failed_checks else "unverified", str(error))
    except ServiceError as error:
        return left_open("outage", str(error))
    reason = redactor.text(verdict.reason)
    given = {"judge_pass": verdict.passed, "judge_score": verdict.score, "judge_reason": reason}
    if not verdict.passed:
        failed, reasons = [*result.failed_checks, RUBRIC], [*result.reasons, f"{RUBRIC}: {reason}"]
        return changed(passed=False, status="failed", failed_checks=failed, reasons=reasons, **given)
    return changed(**given) if result.reasons else changed(passed=True, status="passed", **given)


async def judge_traces(selection: Selection, max_traces: int, make_judge: Callable[[], Caller]) -> CheckReport:
    """The judge is made once the input has proved sound, as a local one is slow to load. An outage ends the list."""
    contracts = read_contracts(selection.contract)
    drawn = selection.draw()
    judge, redactor = make_judge(), Redactor()
    chosen = drawn.traces[:max_traces]
    counts = drawn.counts | {"judging": len(chosen)}
    log.info("Fetched %(fetched)d traces, sampled %(sampled)d, judging %(judging)d.", counts)
    results = []
    for trace in track(chosen, "Judging"):
        held = hold_trace(trace, contracts, redactor, rubric_only=True)
        result = await graded(held, judge, redactor)
        if result.status != "no_contract" and not result.judge_rubric:
            result = result.model_copy(update={"reasons": [*result.reasons, f"The contract has no {RUBRIC}."]})
        results.append(result)
        if result.status == "outage":
            break
    settings = selection.as_reported | {"max_traces": max_traces, "judge_model": judge.model.model}
    return CheckReport.of("judge", settings, counts, results, drawn.notes)
