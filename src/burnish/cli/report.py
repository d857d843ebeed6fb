"""`burnish report`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from burnish.cli.common import Call
from burnish.cli.judge import JudgeModel, Rubric, choose_judge, read_labelled, redacted
from burnish.cli.sessions import AppName, Limit, Sources, TimePeriod
from burnish.config import Limits
from burnish.sessions.record import Session
from burnish.sessions.sources import read_sessions, select


def report(
    call: Call,
    sources: Sources,
    app_name: AppName = None,
    time_period: TimePeriod = None,
    limit: Limit = None,
    judge_model: JudgeModel = None,
    rubric: Rubric = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Labelled sessions, to correct for the judge's error.")
    ] = None,
    fail_under: Annotated[float | None, typer.Option(min=0, max=1, help="Exit 1 below this quality.")] = None,
) -> None:
    """Judge logged sessions and report their quality."""
    from burnish.meaning import choose_embedder
    from burnish.quality.calibration import correction, labelled
    from burnish.quality.causes import failure_clusters
    from burnish.quality.report import failures, quality_report
    from burnish.reports.quality import quality_text
    from burnish.telemetry.events import sessions_judged

    config = call.project.config if call.has_config else None
    reading = read_sessions(sources, app_name, time_period, limit)
    chosen = redacted(call, select(reading.sessions, app_name, time_period, limit))
    labels = labels or (config.labels_path if config else None)
    known = _by_content(labelled(chosen)) | _by_content(read_labelled(call, labels)[0] if labels else [])
    embedder = call.project.make_embedder(judge_model) if config else choose_embedder(None, judge_model)

    # A session that is both reported and labelled is judged once.
    reported = _by_content(chosen)
    others = [session for content, session in known.items() if content not in reported]
    verdicts = asyncio.run(choose_judge(call, judge_model, rubric).judge_all([*chosen, *others]))
    result = quality_report(chosen, verdicts[: len(chosen)], config.limits if config else Limits())
    sessions_judged(result)
    corrected = None
    if known:
        verdict_of = dict(zip(map(_content, [*chosen, *others]), verdicts, strict=True))
        corrected = correction(result.rate, list(known.values()), [verdict_of[content] for content in known])
    clusters = failure_clusters(failures(chosen, result.verdicts), embedder)

    extra = {"skipped": len(reading.problems), "corrected": corrected, "clusters": clusters}
    call.show(result.model_dump(mode="json") | extra, quality_text(result, corrected, clusters))
    if fail_under is not None and (result.quality is None or result.quality < fail_under):
        raise typer.Exit(1)


def _content(session: Session) -> str:
    return session.model_dump_json(include={"session_id", "turns"})


def _by_content(sessions: list[Session]) -> dict[str, Session]:
    return {_content(session): session for session in sessions}
