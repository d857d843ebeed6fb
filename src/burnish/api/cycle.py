"""Cycles on this machine, one at a time, with their records in a folder of the run's own."""

import os
from collections.abc import Callable
from pathlib import Path

from burnish.api import driver
from burnish.api.calling import ConfigSource, Sources, margin_of, open_project, source_names
from burnish.api.locking import only_cycle
from burnish.core.concurrency import wait_for
from burnish.core.defaults import MAX_TRAFFIC
from burnish.core.errors import InputError
from burnish.core.progress import log
from burnish.core.records import parse
from burnish.cycle.records import CycleOptions, CycleResult
from burnish.reports.pages.content import RunContent
from burnish.reports.pages.writing import CONTENT
from burnish.reports.run_folder import run_folder
from burnish.reports.summary import start_summary, write_summary
from burnish.reports.terminal import cycle_text
from burnish.wiring.project import Project


def run_cycle(
    config: ConfigSource = "config.json",
    *,
    sources: Sources = (),
    traffic: str | Path | None = None,
    traffic_count: int | None = None,
    eval_only: bool = False,
    resume: bool = False,
    signals: str | Path | None = None,
    model: str | None = None,
    margin: float | None = None,
    summary: str | Path | None = None,
) -> CycleResult:
    """Judges traffic, learns from its failures, and releases a better prompt if the gate agrees.

    The traffic is logged sessions from `sources`, the questions in the file `traffic`, or else generated.
    With `model`, the prompt is repaired for that model, which then has to be within `margin` of today's.
    The decision is also written to the file `summary`, as Markdown for a pull request.
    """
    options = cycle_options(sources, traffic, traffic_count, eval_only, signals, model, margin)
    results: list[CycleResult] = []
    run_cycles(open_project(config), options, results.append, resume=resume, summary=summary)
    return results[0]


def cycle_options(
    sources: Sources,
    traffic: str | Path | None,
    count: int | None,
    eval_only: bool,
    signals: str | Path | None = None,
    model: str | None = None,
    margin: float | None = None,
) -> CycleOptions:
    """With absolute paths, so that the cycle can be resumed from another folder."""
    if traffic and sources:
        raise InputError("Give --traffic or --from, not both.")
    if signals and not sources:
        raise InputError("--signals is joined to logged sessions, so it needs --from.")
    if count is not None and not 1 <= count <= MAX_TRAFFIC:
        raise InputError(f"traffic_count is {count}. It must be from 1 to {MAX_TRAFFIC}.")
    if model and eval_only:
        raise InputError(
            "Give --model or --eval-only, not both. `burnish gate --model` tests a move and repairs nothing."
        )
    return CycleOptions(
        model=model,
        margin=margin_of(model, margin),
        eval_only=eval_only,
        traffic_count=count,
        traffic_file=str(Path(traffic).absolute()) if traffic else None,
        signals_file=str(Path(signals).absolute()) if signals else None,
        sources=[each if "://" in each else os.path.abspath(each) for each in source_names(sources)],  # noqa: PTH100
    )


def run_cycles(
    project: Project,
    options: CycleOptions,
    finished: Callable[[CycleResult], None],
    count: int = 1,
    auto: bool = False,
    resume: bool = False,
    summary: str | Path | None = None,
) -> None:
    """`finished` gets each result at once: a cycle may have released a prompt, even if a later one fails."""
    # More traffic can settle an insufficient result, but the same file again cannot.
    promising = ("promoted",) if options.traffic_file or options.sources else ("promoted", "insufficient")

    if summary:
        start_summary(project, Path(summary), options.traffic_file, options.signals_file)
    summarized: list[RunContent] = []

    async def run_all(folder: Path) -> None:
        for number in range(1, count + 1):
            report_dir = folder if count == 1 else folder / f"cycle_{number}"
            result = await driver.run_cycle(project, options, report_dir, resume=resume and number == 1)
            log.debug("%s", cycle_text(result))
            finished(result)
            if summary:
                summarized.append(_content_of(project, result))
                write_summary(Path(summary), summarized)
            if result.outcome in ("canary", "awaiting_approval") or (options.model and result.outcome == "good_enough"):
                return
            if auto and (
                result.outcome not in promising or (result.quality_after or 0) >= project.config.quality_threshold
            ):
                return

    with only_cycle(project), run_folder(project.folder) as folder:
        wait_for(run_all(folder))


def _content_of(project: Project, result: CycleResult) -> RunContent:
    """What the cycle's page says. There is no page if the candidate that waits cannot be read."""
    if result.page:
        return parse(RunContent, (file := Path(result.page).with_name(CONTENT)).read_bytes(), file)
    fields = result.model_dump(include={"outcome", "reasons", "next_step", "candidate_version"})
    return RunContent(kind="cycle", app_name=project.config.app_name, **fields)
