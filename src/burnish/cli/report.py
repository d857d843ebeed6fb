"""`burnish report`."""

import asyncio
from typing import Annotated

import typer

from burnish.cli.common import Call
from burnish.cli.sessions import AppName, Limit, Sources, TimePeriod
from burnish.config import Limits
from burnish.progress import log
from burnish.sessions.sources import read_sessions, select
from burnish.telemetry.events import sessions_judged


def report(
    call: Call,
    sources: Sources,
    app_name: AppName = None,
    time_period: TimePeriod = None,
    limit: Limit = None,
    judge_model: Annotated[str | None, typer.Option(help="A model, or `rules`.")] = None,
    fail_under: Annotated[float | None, typer.Option(min=0, max=1, help="Exit 1 below this quality.")] = None,
) -> None:
    """Judge logged sessions and report their quality."""
    from burnish.models.calls import Caller, Meter, prepare
    from burnish.models.resolve import resolve_model
    from burnish.quality.judge import RULES, Judge
    from burnish.quality.report import quality_report
    from burnish.reports.terminal import quality_text

    reading = read_sessions(sources, app_name, time_period, limit)
    chosen = select(reading.sessions, app_name, time_period, limit)
    limits = call.project.config.limits if call.has_config else Limits()
    if call.has_config:
        judge = call.project.make_judge(judge_model)
    elif judge_model and judge_model != RULES:
        prepare(model := resolve_model(judge_model))
        judge = Judge(Caller(model, Meter()))
    else:
        judge = Judge(None)
        if not judge_model:
            log.info("Judging by rules alone, which miss many wrong answers. Add --judge-model for a model's verdicts.")
    result = quality_report(chosen, asyncio.run(judge.judge_all(chosen)), limits)
    sessions_judged(result)
    call.show(result.model_dump(mode="json") | {"skipped": len(reading.problems)}, quality_text(result))
    if fail_under is not None and (result.quality is None or result.quality < fail_under):
        raise typer.Exit(1)
