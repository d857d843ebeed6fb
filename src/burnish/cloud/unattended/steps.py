"""The workflow's steps: teacher, optimizer, gate and release."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from burnish.cloud.bigquery import CycleRow
from burnish.cloud.pubsub import TopicMessage
from burnish.cloud.unattended.awaited import ENDING, Awaited, CandidateEnding, set_awaited
from burnish.cloud.unattended.deployment import Deployment
from burnish.cloud.unattended.executions import StepCall, StepReply, Summary, skipped
from burnish.cloud.unattended.judging import mark_processed
from burnish.cloud.unattended.watching import check_share
from burnish.core.errors import OutOfTime
from burnish.core.progress import log
from burnish.cycle.journal import RESULT, Journal
from burnish.cycle.records import CycleResult
from burnish.cycle.stages import Stages
from burnish.release.waiting import PAGE
from burnish.reports.decision import concluded
from burnish.reports.layout import without_logged_text
from burnish.reports.pages import gathering
from burnish.reports.pages.writing import page_files, redraw_after_change
from burnish.reports.terminal import cycle_text
from burnish.scoring.report import QualityReport


def teacher(deployment: Deployment, call: StepCall) -> StepReply:
    return _advance(deployment, call, "teacher", Stages.teach)


def optimizer(deployment: Deployment, call: StepCall) -> StepReply:
    return _advance(deployment, call, "optimizer", Stages.optimize)


def gate(deployment: Deployment, call: StepCall) -> StepReply:
    return _advance(deployment, call, "gate", Stages.gate)


def release(deployment: Deployment, call: StepCall) -> StepReply:
    """Ends the cycle, whatever its outcome. Each of these actions is safe to repeat."""
    if not call.cycle_id:
        return skipped(deployment, None)
    journal = deployment.journal(call.cycle_id)
    result = journal.read(RESULT, CycleResult)
    if lease := deployment.leases.hold(call.cycle_id, call.execution):
        result = result or journal.write(RESULT, _conclude(deployment, journal))
        if not lease.request.eval_only:
            mark_processed(deployment, journal)
        journal.attach("report.txt", f"{cycle_text(result)}\n{result.next_step or ''}\n")
        deployment.warehouse.record_cycle(cycle_row(deployment, journal))
        if (version := result.candidate_version) is not None:
            was_candidate = result.outcome != "promoted"
            set_awaited(deployment.store, Awaited(cycle_id=call.cycle_id, version=version, was_candidate=was_candidate))
            if not was_candidate:
                deployment.publish("prompt-released", TopicMessage(cycle_id=call.cycle_id, version=version))
        _publish_pages(deployment, journal, result)
        if result.outcome == "canary":
            check_share(deployment)
        deployment.leases.end(call.cycle_id, call.execution, "finished")
        log.info("Cycle %s: %s.", call.cycle_id, result.outcome)
    if result is None:
        return skipped(deployment, call.cycle_id)
    summary = Summary(
        **result.model_dump(include={"outcome", "cycle_id", "version_before", "version_after", "candidate_version"}),
        reasons=_headlines(result),
        report=journal.location,
    )
    return StepReply(state="finished", cycle_id=call.cycle_id, result=summary)


def cycle_row(deployment: Deployment, journal: Journal, ending: CandidateEnding | None = None) -> CycleRow:
    result = journal.require(RESULT, CycleResult)
    values = result.model_dump(include=set(CycleRow.model_fields)) | {"reason": " ".join(_headlines(result))}
    if ending := ending or journal.read(ENDING, CandidateEnding):
        version = ending.version if ending.outcome == "promoted" else result.version_after
        values |= {"outcome": ending.outcome, "reason": ending.reason, "version_after": version}
    if result.sessions is None and (quality := journal.read("quality", QualityReport)):
        values["sessions"] = quality.sessions
    return CycleRow(**values, app_name=deployment.config.app_name, report=journal.location)


def _advance(
    deployment: Deployment, call: StepCall, name: str, stage: Callable[[Stages], Coroutine[Any, Any, None]]
) -> StepReply:
    if not call.cycle_id or not deployment.leases.hold(call.cycle_id, call.execution):
        return skipped(deployment, call.cycle_id)
    journal = deployment.journal(call.cycle_id)
    if journal.has(name):
        return StepReply(state="done", cycle_id=call.cycle_id)
    try:
        with deployment.project(journal.ledger, name, deployment.settings.step_seconds) as project:
            asyncio.run(stage(Stages(project, journal)))
    except OutOfTime:
        return StepReply(state="working", cycle_id=call.cycle_id)
    return StepReply(state="done", cycle_id=call.cycle_id)


def _conclude(deployment: Deployment, journal: Journal) -> CycleResult:
    with deployment.project(journal.ledger, "release") as project:
        result = concluded(project, journal, Stages(project, journal).release())
        return result.model_copy(update={"page": f"{journal.location}{PAGE}"})


def _publish_pages(deployment: Deployment, journal: Journal, result: CycleResult) -> None:
    with deployment.project(journal.ledger, "release") as project:
        for name, data in page_files(gathering.of_cycle(project, journal, result)).items():
            journal.attach(name, data.decode())
        redraw_after_change(project)


def _headlines(result: CycleResult) -> list[str]:
    """What a reason quotes from a user stays in the bucket."""
    return [without_logged_text(reason) for reason in result.reasons]
