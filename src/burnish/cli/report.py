"""`burnish report`."""

from pathlib import Path
from typing import Annotated

import typer

from burnish.cli.common import Call
from burnish.cli.judge import JudgeModel, Rubric
from burnish.cli.next_steps import after_report
from burnish.cli.sessions import AppName, Limit, Sources, TimePeriod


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
    from burnish.api.report import run_report
    from burnish.reports.terminal import report_text

    result = run_report(
        sources,
        call.optional_project,
        app_name=app_name,
        time_period=time_period,
        limit=limit,
        judge_model=judge_model,
        rubric=rubric,
        labels=labels,
    )
    text = report_text(result, result.corrected, result.clusters)
    call.summarize(result, f"{text}\n{after_report(call, result, sources)}")
    if fail_under is not None and (result.quality is None or result.quality < fail_under):
        raise typer.Exit(1)
