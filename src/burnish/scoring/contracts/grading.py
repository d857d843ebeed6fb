"""The one check that needs a model: judge_rubric."""

from typing import Any

from burnish.cases.checks import RUBRIC
from burnish.core.errors import BudgetError, ServiceError
from burnish.models.calls import Caller
from burnish.models.meter import RefusedRequest, UnusableReply
from burnish.privacy import Redactor
from burnish.scoring.contracts.checks import CheckedRun
from burnish.scoring.contracts.holding import Held
from burnish.scoring.contracts.result import Result
from burnish.scoring.rubric import grade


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
    if CheckedRun(held.session).gaps([RUBRIC]):
        return left_open("unverified" if result.status == "passed" else result.status, "")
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
