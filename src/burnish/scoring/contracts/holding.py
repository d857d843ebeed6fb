"""Checking one session against one contract. The checks read the raw session, and return only redacted text."""

import math

from burnish.cases.checks import RUBRIC
from burnish.core.records import Record
from burnish.core.session import Session
from burnish.privacy import Redactor
from burnish.scoring.contracts.checks import CheckedRun, violations
from burnish.scoring.contracts.contract import Contract
from burnish.scoring.contracts.result import Result, Status


class Held(Record):
    result: Result
    session: Session
    """The redacted session, for a judge to read."""


def agent_id_of(session: Session) -> str | None:
    return session.agent_id or session.app_name or session.agent


def trace_id_of(session: Session) -> str:
    return session.trace_id or session.session_id


def hold(session: Session, contract: Contract, redactor: Redactor, rubric_only: bool = False) -> Held:
    """Applies every check but the rubric or, for `rubric_only`, none. The rubric is left in `skipped_checks`."""
    stated = list(contract.eval.stated)
    run = CheckedRun(session)
    found = {} if rubric_only else violations(run, contract.eval)
    skipped = [key for key in stated if rubric_only or key == RUBRIC]
    failed = [key for key, violation in found.items() if violation.proven]
    redacted = redactor.session(session)
    gaps = run.gaps([RUBRIC] if rubric_only else [key for key in stated if key != RUBRIC])
    reasons = redactor.value([*gaps, *(f"{key}: {violation.reason}" for key, violation in found.items())])
    status: Status = "unverified"
    if failed:
        status = "failed"
    elif (run.is_silent or (reasons and not run.answer)) and session.complete and not run.withheld:
        status = "no_answer"
    elif not reasons and skipped != stated:
        status = "passed"
    result = described(redacted, status).model_copy(
        update={
            "passed": status == "passed",
            "failed_checks": failed,
            "unverified_checks": [key for key in found if key not in failed],
            "skipped_checks": skipped,
            "reasons": reasons,
            "contract_version": contract.version,
            "judge_rubric": redactor.value(contract.eval.judge_rubric),
        }
    )
    return Held(result=result, session=redacted)


def with_reason(result: Result) -> Result:
    """Gives a reason to a final result that neither passed nor has one."""
    if result.passed or result.reasons:
        return result
    reason = f"Nothing was checked. The contract has only a {RUBRIC}, which needs a judge model."
    return result.model_copy(update={"reasons": [reason]})


def described(redacted: Session, status: Status) -> Result:
    run = CheckedRun(redacted)
    return Result(
        status=status,
        trace_id=trace_id_of(redacted),
        agent_id=agent_id_of(redacted),
        prompt_version=redacted.prompt_version,
        agent_model=redacted.model,
        question=run.turn.user or None,
        answer=run.turn.answer,
        tools=run.tools,
        model_requests=redacted.model_requests,
        tokens=redacted.tokens,
        latency_ms=redacted.latency_ms if math.isfinite(redacted.latency_ms or 0) else None,
    )
