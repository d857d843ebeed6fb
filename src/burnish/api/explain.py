"""The problems in logged sessions, and the part of the prompt behind each."""

import asyncio
from pathlib import Path

from burnish.api.calling import ConfigSource, Sources, open_project, source_names
from burnish.api.cycle import cycle_options
from burnish.core.concurrency import wait_for
from burnish.core.errors import InputError, ServiceError
from burnish.core.progress import log
from burnish.core.scratch_store import ScratchStore
from burnish.cycle.diagnosing import Diagnosing, mined_from
from burnish.cycle.findings import why_new_steps_go_unscored
from burnish.cycle.input import first_prompt_in_logs, read_input
from burnish.cycle.journal import Journal, new_cycle_id
from burnish.cycle.problems import problems_of
from burnish.cycle.records import CycleOptions
from burnish.release.history import stored_history
from burnish.reports.next_steps import after_explain
from burnish.reports.pages.gathering import of_explanation
from burnish.reports.pages.writing import require_report_page, write_report_page
from burnish.scoring.kept import KEPT_VERDICTS, score_once
from burnish.scoring.problems import Explanation
from burnish.scoring.report import quality_report
from burnish.wiring.project import Project
from burnish.wiring.stage_parts import editor_of, prepare_helpers


def run_explain(
    sources: Sources,
    config: ConfigSource = "config.json",
    *,
    limit: int | None = None,
    signals: str | Path | None = None,
    html: str | Path | None = None,
) -> Explanation:
    """Scores logged sessions, and finds by experiment which sentences cause their failures. It changes nothing."""
    if not source_names(sources):
        raise InputError("Give at least one source of logs.")
    if page := Path(html) if html else None:
        require_report_page(page)
    project = _read_only(open_project(config))
    return wait_for(_explain(project, cycle_options(sources, None, limit, False, signals), page))


def _read_only(project: Project) -> Project:
    """Returns a project whose writes are discarded, except verdicts in a used store, which a later cycle reuses."""
    is_in_use = bool(stored_history(project.store))
    if is_in_use:
        # The redactor's key must be saved in the real store, or no erasure could find those verdicts.
        _ = project.redactor
    config = project.config.model_copy(update={"prompt_storage": "python_file", "webhook_url": None})
    store = ScratchStore(project.store, [KEPT_VERDICTS] if is_in_use else [])
    return Project(config, project.folder, project.meter, store, commands=project.commands)


async def _explain(project: Project, options: CycleOptions, page: Path | None) -> Explanation:
    if first := first_prompt_in_logs(project, options):
        project.registry.start(first)
    live, given = project.registry.live(), read_input(project, options)
    if not (given.logged and (sessions := given.logged.sessions)):
        raise InputError(f"The logs hold no session of {project.config.app_name!r}.")
    journal = Journal(project.store, new_cycle_id())
    if given.tools:
        journal.write("tools", given.tools)
    tools = await project.ready(live.text)
    prepare_helpers(project, eval_only=True)
    panel = project.evaluator(tools).panel
    panel.require_scorable(sessions)
    log.info("Scoring %d sessions. The judge is %s.", len(sessions), panel.name)
    verdicts = await score_once(project.store, panel, sessions)
    if all(verdict.passed is None for verdict in verdicts):
        error = ServiceError if any(verdict.outage for verdict in verdicts) else InputError
        raise error(f"None of the {len(sessions)} sessions could be scored. {verdicts[0].reason}")
    for reason in why_new_steps_go_unscored(project.config):
        log.warning("An experiment can confirm little here. %s", reason)
    judged = list(zip(sessions, verdicts, strict=True))
    mined = await asyncio.to_thread(mined_from, project, judged, journal.cycle_id)
    diagnosing = Diagnosing(project, editor_of(project, live.text, tools), judged, only_explains=True)
    diagnosis = await diagnosing.diagnose(mined, [failure.case for failure in mined.failures])
    problems = problems_of(diagnosis, judged, live.text)
    found = Explanation(
        version=live.version,
        sessions=len(sessions),
        failed=sum(verdict.passed is False for verdict in verdicts),
        unscored=sum(verdict.passed is None for verdict in verdicts),
        problems=problems,
        agent_runs=project.meter.agent_runs,
        model_calls=project.meter.model_calls,
        usd=project.meter.usd,
        page=str(page) if page else None,
        next_step=after_explain(project.commands, problems, options.sources, options.signals_file),
    )
    if page:
        report = quality_report(sessions, verdicts, project.config.limits)
        write_report_page(page, of_explanation(project.config.app_name, live.text, sessions, report, found))
    return found
