"""After a cycle: looks at its canary, records how that ended, and measures the version on live sessions."""

import asyncio
from datetime import datetime

from burnish.cloud.bigquery_sessions import SessionPick
from burnish.cloud.pubsub import TopicMessage
from burnish.cloud.unattended.awaited import ENDING, awaited_measure, signal_wait, unrecorded_ending
from burnish.cloud.unattended.claims import BusyError
from burnish.cloud.unattended.deployment import Deployment
from burnish.cloud.unattended.judging import score_in_time
from burnish.cloud.unattended.steps import cycle_row
from burnish.cloud.unattended.watching import look_at_canary
from burnish.core.errors import OutOfTime
from burnish.core.progress import log
from burnish.cycle.journal import LIVE_MEASURE, Journal
from burnish.cycle.records import LiveMeasure, Sessions
from burnish.cycle.state import CycleState
from burnish.reports.pages.writing import redraw_history
from burnish.scoring.report import quality_report


def measure(deployment: Deployment, message: TopicMessage) -> None:
    """Does whichever of the three is due. Only a message that names a version asks for a look at the canary."""
    try:
        if message.version is not None:
            try:
                look_at_canary(deployment, message.cycle_id)
            except BusyError as error:
                log.info("%s The next tick looks again.", error)
        _record_ending(deployment)
        awaited = awaited_measure(deployment)
        if awaited and awaited.cycle_id == message.cycle_id and awaited.due_since:
            until = awaited.due_since if signal_wait(deployment) else None
            _measure(deployment, deployment.journal(message.cycle_id), awaited.version, until)
    except OutOfTime:
        deployment.publish("measure-due", message)


def _record_ending(deployment: Deployment) -> None:
    """Reports how the last candidate ended. The journal is written last, so that a crash makes this run again."""
    if not (unrecorded := unrecorded_ending(deployment)):
        return
    cycle_id, ending = unrecorded
    journal = deployment.journal(cycle_id)
    deployment.warehouse.record_cycle(cycle_row(deployment, journal, ending))
    if ending.outcome == "promoted":
        deployment.publish("prompt-released", TopicMessage(cycle_id=cycle_id, version=ending.version))
        with deployment.project(journal.ledger, ENDING) as project:
            project.promoter.catch_up()
    journal.write(ENDING, ending)


def _measure(deployment: Deployment, journal: Journal, version: int, until: datetime | None) -> None:
    settings, count = deployment.settings, deployment.config.measure_count
    with (
        deployment.claim(journal, "measure"),
        deployment.project(journal.ledger, "measure", settings.measure_seconds) as project,
    ):
        if not journal.has("live_sessions"):
            pick = journal.read_or_make(
                "live_pick", SessionPick, lambda: deployment.warehouse.pick_served_by(version, count, until)
            )
            logged = deployment.warehouse.fetch(pick)
            journal.write("live_sessions", Sessions(sessions=list(map(project.redactor.session, logged))))
        sessions = journal.require("live_sessions", Sessions).sessions
        verdicts = asyncio.run(score_in_time(project, sessions, settings.claim_seconds))
        after = quality_report(sessions, verdicts, deployment.config.limits)
        is_kept = journal.has("sessions") and journal.has("quality")
        before = CycleState(journal, deployment.config).quality if is_kept else None
        row = cycle_row(deployment, journal)
        deployment.warehouse.record_cycle(row.model_copy(update={"quality_live": after.quality}))
        journal.write(LIVE_MEASURE, LiveMeasure(version=version, before=before, after=after))
        redraw_history(project)
    log.info("Version %d passes %d of %d scored sessions.", version, after.rate.passed, after.scored)
