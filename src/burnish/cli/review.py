"""`burnish review`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from burnish.cli.common import Call
from burnish.cli.judge import JudgeModel, Rubric
from burnish.cli.sessions import AppName, Limit, TimePeriod
from burnish.core.errors import InputError
from burnish.core.progress import log

if TYPE_CHECKING:
    from burnish.reports.review.worklist import Judged


def review(
    call: Call,
    sources: Annotated[
        list[str] | None, typer.Argument(metavar="[SOURCE]...", help="Logs to label. By default, the last cycle's.")
    ] = None,
    app_name: AppName = None,
    time_period: TimePeriod = None,
    limit: Limit = None,
    judge_model: JudgeModel = None,
    rubric: Rubric = None,
    labels: Annotated[Path | None, typer.Option(metavar="FILE", help="Where labels are added.")] = None,
    port: Annotated[int | None, typer.Option(min=1024, max=65535, help="By default, a free one.")] = None,
) -> None:
    """Label sessions, and approve or reject a waiting prompt, in your browser."""
    import asyncio

    from burnish.api.judging import choose_panel, redacted
    from burnish.logs.sources import of_project, read_sessions, select
    from burnish.privacy import Redactor
    from burnish.reports.review.guard import RequestGuard
    from burnish.reports.review.questions import Questionnaire
    from burnish.reports.review.server import listen, serve_until_interrupted
    from burnish.reports.review.site import Site
    from burnish.reports.review.worklist import Worklist, latest_judged
    from burnish.scoring.label_file import LabelFile, labels_path

    if not sources and any((app_name, time_period, limit, judge_model, rubric)):
        raise InputError("The options that choose and judge sessions need a SOURCE.")
    project = call.optional_project
    file = LabelFile(labels or (labels_path(project.config, project.folder) if project else labels_path(None, Path())))
    # A bad file or a busy port comes out before any model is paid.
    file.require_no_log(sources or [])
    with listen(port) as listener:
        judged: Judged = latest_judged(project.store) if project and not sources else []
        if sources:
            own_name = project.config.app_name if project and not app_name else None
            found = read_sessions(sources, app_name or own_name, time_period, limit).sessions
            found = of_project(found, own_name) if own_name else found
            chosen = redacted(project, select(found, app_name, time_period, limit))
            panel = replace(choose_panel(project, judge_model, rubric), labelled=())
            verdicts = asyncio.run(panel.score_logged(chosen))
            judged = list(zip(chosen, verdicts, strict=True))
        worklist = Worklist(judged, file, project.redactor if project else Redactor())
        has_sessions = bool(worklist or worklist.labels)
        questionnaire = Questionnaire.of(project) if project and has_sessions else Questionnaire()
        site = Site(project, worklist, questionnaire, RequestGuard(listener.getsockname()[1]))
        if not has_sessions and site.waiting is None:
            raise InputError("No prompt waits, and no session can be labelled. Name some logs: burnish review SOURCE")
        left = len(worklist) - worklist.labelled
        waits = "" if site.waiting is None else f"Version {site.waiting} waits for your decision. "
        call.show(
            {"url": site.guard.url, "unlabelled": left, "labels": str(file.path), "waiting_version": site.waiting},
            f"{waits}Sessions to label: {left}. Open this link, and keep it to yourself:\n\n"
            f"  {site.guard.url}\n\nPress Ctrl-C to stop. Each label is saved at once.",
        )
        serve_until_interrupted(site, listener)
    if worklist.labelled:
        command = call.commands.line("judge", "calibrate", file.path)
        log.info("Labelled %d of %d. Next: %s", worklist.labelled, len(worklist), command)
