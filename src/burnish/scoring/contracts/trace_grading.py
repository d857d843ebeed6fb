"""Grading stored traces against the rubrics of their contracts."""

from collections.abc import Callable

from burnish.cases.checks import RUBRIC
from burnish.core.progress import log, track
from burnish.models.calls import Caller
from burnish.privacy import Redactor
from burnish.scoring.contracts.contract import read_contracts
from burnish.scoring.contracts.grading import graded
from burnish.scoring.contracts.result import CheckReport
from burnish.scoring.contracts.traces import Selection, hold_trace


async def judge_traces(selection: Selection, max_traces: int, make_judge: Callable[[], Caller]) -> CheckReport:
    """Grades traces until an outage. The input is read before the judge is made, as a local one loads slowly."""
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
