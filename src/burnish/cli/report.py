"""`burnish report`."""

from pathlib import Path
from typing import Annotated

import typer

from burnish.cli.common import Call
from burnish.cli.judge import JudgeModel, Rubric
from burnish.cli.sessions import SOURCES, AppName, Limit, Signals, TimePeriod
from burnish.core.errors import InputError
from burnish.core.files import shipped
from burnish.core.progress import log

Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a page, with the whole conversations.")]


def report(
    call: Call,
    sources: Annotated[list[str] | None, SOURCES] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Use the sample logs, which are made up.")] = False,
    app_name: AppName = None,
    time_period: TimePeriod = None,
    limit: Limit = None,
    judge_model: JudgeModel = None,
    rubric: Rubric = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Labelled sessions, to correct for the judge's error.")
    ] = None,
    signals: Signals = None,
    outcome_signal: Annotated[
        str | None, typer.Option(metavar="NAME", help="The signal that decides a session.")
    ] = None,
    outcome_threshold: Annotated[
        float | None, typer.Option(metavar="VALUE", help="Its least value that passes.", show_default="0.5")
    ] = None,
    policy: Annotated[Path | None, typer.Option(metavar="FILE", help="What you want of the agent, in prose.")] = None,
    explained: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Saved `explain --json` of these logs, to show its causes.")
    ] = None,
    html: Html = None,
    fail_under: Annotated[float | None, typer.Option(min=0, max=1, help="Exit 1 unless this quality is shown.")] = None,
) -> None:
    """Score logged sessions, and list their problems."""
    from burnish.api.report import run_report
    from burnish.reports.terminal import report_text
    from burnish.scoring.label_file import existing_labels

    if bool(sources) == sample:
        raise InputError("Give a SOURCE of logs, or --sample. For a report with no logs: burnish cycle --eval-only")
    if not (sample or call.has_config):
        labels = labels or existing_labels(None, Path())
    result = run_report(
        sources or shipped("samples"),
        # The samples are not the agent's sessions, so its judge, labels and limits do not apply.
        None if sample else call.optional_project,
        app_name=app_name,
        time_period=time_period,
        limit=limit,
        judge_model=judge_model,
        rubric=rubric,
        labels=labels,
        html=html,
        signals=signals,
        outcome_signal=outcome_signal,
        outcome_threshold=outcome_threshold,
        policy=policy,
        explained=explained or (shipped("eval") / "sample" / "explained.json" if sample else None),
        is_sample=sample,
    )
    text = report_text(result, result.corrected, result.problems, result.clusters, result.page)
    call.summarize(result, f"{text}\n{result.next_step}")
    if fail_under is not None and (shortfall := result.shortfall(fail_under, result.skipped)):
        log.warning("--fail-under %g is not met: %s.", fail_under, shortfall)
        raise typer.Exit(1)
