"""The steps before the workflow: sample logged sessions, judge them in batches, and extract the failures.

A handler passes its message on even when its record exists already, because the instance that wrote the record may have
died before it published.
"""

import asyncio
from collections.abc import Sequence

from burnish.cloud.bigquery_sessions import SessionPick
from burnish.cloud.pubsub import TopicMessage
from burnish.cloud.unattended.deployment import Deployment
from burnish.cloud.unattended.lease import Lease
from burnish.core.errors import ServiceError
from burnish.core.progress import log
from burnish.core.records import Stored, StoredV2, digest
from burnish.core.session import Session
from burnish.cycle.checks import require_answering_models, require_worth_starting
from burnish.cycle.input import redacted_sessions, tools_in
from burnish.cycle.journal import START, Journal
from burnish.cycle.records import CycleOptions, Sessions, Start
from burnish.cycle.stages import Stages
from burnish.scoring.kept import score_once
from burnish.scoring.report import QualityReport, quality_report
from burnish.scoring.verdict import Verdict
from burnish.wiring.project import Project

BATCH_SESSIONS = 16
_SESSION_KEYS = "session_keys"
_USABLE_SHARE_OF_CLAIM = 0.85


class Verdicts(StoredV2):
    verdicts: list[Verdict]


class _SessionKeys(Stored):
    """Each session's key in BigQuery. It is stored because redaction changes the ids from which it is made."""

    keys: dict[str, str]


def evaluate_quality(deployment: Deployment, message: TopicMessage) -> None:
    if not (lease := _awaiting_failures(deployment, message)):
        return
    journal = deployment.journal(message.cycle_id)
    if not journal.has("sessions"):
        with deployment.claim(journal, "sessions"):
            journal.write("sessions", _sample(deployment, journal, lease))
    sessions = journal.require("sessions", Sessions).sessions
    if not journal.has("quality"):
        # Checked again, because the estimate, the outcome signal and the logged tools are known only from the sessions.
        with deployment.project(journal.ledger, "sessions") as project:
            require_worth_starting(project, journal.require(START, Start), len(sessions), sessions)
    count = max(1, -(-len(sessions) // BATCH_SESSIONS))
    written, judged = (_numbers(deployment, journal, folder) for folder in ("batches", "judged"))
    for number in sorted(set(range(count)) - written):
        batch = sessions[number * BATCH_SESSIONS : (number + 1) * BATCH_SESSIONS]
        journal.write(f"batches/{number}", Sessions(sessions=batch))
    waiting = sorted(set(range(count)) - judged) or [0]
    deployment.publish("judge-batch", *(TopicMessage(cycle_id=message.cycle_id, batch=number) for number in waiting))


def judge_batch(deployment: Deployment, message: TopicMessage) -> None:
    number, journal = message.batch, deployment.journal(message.cycle_id)
    if not _awaiting_failures(deployment, message) or not (batch := journal.read(f"batches/{number}", Sessions)):
        return
    if not journal.read(f"judged/{number}", Verdicts):
        with deployment.claim(journal, f"judge_{number}"):
            with deployment.project(journal.ledger, f"judge_{number}") as project:
                verdicts = asyncio.run(score_in_time(project, batch.sessions, deployment.settings.claim_seconds))
            journal.write(f"judged/{number}", Verdicts(verdicts=verdicts))
    batches = _numbers(deployment, journal, "batches")
    if batches <= _numbers(deployment, journal, "judged"):
        if not journal.has("quality"):
            _report_quality(deployment, journal, sorted(batches))
        deployment.publish("quality-report-ready", TopicMessage(cycle_id=message.cycle_id))


def extract_failures(deployment: Deployment, message: TopicMessage) -> None:
    journal = deployment.journal(message.cycle_id)
    if _awaiting_failures(deployment, message) and journal.has("quality"):
        if not journal.has("golden"):
            with deployment.claim(journal, "golden"), deployment.project(journal.ledger, "golden") as project:
                asyncio.run(Stages(project, journal).mine())
        deployment.publish("failures-extracted", TopicMessage(cycle_id=message.cycle_id))


async def score_in_time(project: Project, sessions: Sequence[Session], claim_seconds: float) -> list[Verdict]:
    # A function runs on after its timeout, so it has to stop by itself while its claim holds.
    seconds = claim_seconds * _USABLE_SHARE_OF_CLAIM
    # A batch may need the model for one session only. That one failing must not stop the cycle.
    scoring = score_once(project.store, project.panel, sessions, require_a_reply=False)
    try:
        return await asyncio.wait_for(scoring, seconds)
    except TimeoutError as error:
        raise ServiceError(f"Judging took over {seconds:.0f} seconds. The next delivery goes on from here.") from error


def mark_processed(deployment: Deployment, journal: Journal) -> None:
    """Records the verdicts in BigQuery, so that their sessions are not sampled again.

    It runs at a cycle's end, so a failed cycle's sessions stay available. So do those that an outage left unscored.
    """
    keys = journal.require(_SESSION_KEYS, _SessionKeys).keys
    sessions = journal.require("sessions", Sessions).sessions
    verdicts = journal.require("quality", QualityReport).verdicts
    judged = {
        key: (session, verdict)
        for session, verdict in zip(sessions, verdicts, strict=True)
        if not verdict.outage and (key := keys.get(_name(session)))
    }
    deployment.warehouse.record_verdicts(journal.cycle_id, judged)


def _awaiting_failures(deployment: Deployment, message: TopicMessage) -> Lease | None:
    """The cycle's lease, unless the cycle is over or the workflow has what it needs from these functions."""
    lease = deployment.running_lease(message.cycle_id)
    if lease is None or (lease.execution and deployment.journal(message.cycle_id).has("golden")):
        log.info("Cycle %s does not need this message.", message.cycle_id)
        return None
    return lease


def _sample(deployment: Deployment, journal: Journal, lease: Lease) -> Sessions:
    request, source = lease.request, f"bq://{deployment.settings.events_table}"
    count = request.traffic_count or deployment.config.traffic_count
    by_hand = lease.started_by == "hand"
    with deployment.project(journal.ledger, "sessions") as project:
        options = CycleOptions(eval_only=request.eval_only, traffic_count=count, sources=[source])
        start = journal.write(START, Start(version=project.registry.live().version, options=options))
        # The pick is stored because it is billed. A retry after a failed fetch reuses it.
        pick = journal.read_or_make(
            "pick",
            SessionPick,
            lambda: deployment.warehouse.pick(count, start.version, request.lookback_hours, by_hand),
        )
        if pick.sessions:
            require_worth_starting(project, start, len(pick.sessions))
            asyncio.run(require_answering_models(project, start))
        logged = deployment.warehouse.fetch(pick)
        sessions = redacted_sessions(project, logged).sessions
        if tools := tools_in(project, logged):
            journal.write("tools", tools)
    keys = dict(zip(map(_name, sessions), (each.session_key for each in pick.sessions), strict=True))
    journal.write(_SESSION_KEYS, _SessionKeys(keys=keys))
    log.info("Cycle %s takes %d sessions.", journal.cycle_id, len(sessions))
    return Sessions(sessions=sessions)


def _name(session: Session) -> str:
    return digest([session.session_id, session.user_id, session.app_name])


def _report_quality(deployment: Deployment, journal: Journal, batches: Sequence[int]) -> None:
    sessions = journal.require("sessions", Sessions).sessions
    verdicts = [verdict for number in batches for verdict in journal.require(f"judged/{number}", Verdicts).verdicts]
    journal.write("quality", quality_report(sessions, verdicts, deployment.config.limits))


def _numbers(deployment: Deployment, journal: Journal, folder: str) -> set[int]:
    return {int(name.removesuffix(".json")) for name in deployment.store.names(f"{journal.folder}/{folder}")}
