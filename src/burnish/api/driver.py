"""The loop, as one machine runs it. Start reading here.

`_loop` lists the stages in order. The five from mining to the release are in `cycle/stages.py`, because the Google
Cloud driver (`cloud/unattended/`) calls them too. Each stage writes its record once, and a stage whose record exists
is skipped, which is how a cycle resumes.
"""

import textwrap
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path

from burnish.api.starting import Started, start_cycle
from burnish.cases.case import Case, distinct
from burnish.core.errors import BudgetError, InputError, ServiceError
from burnish.core.progress import log
from burnish.cycle.findings import with_gaps
from burnish.cycle.journal import RESULT, StageRecord, records_of
from burnish.cycle.records import CycleOptions, CycleResult, Questions, Sessions
from burnish.cycle.result import figures
from burnish.cycle.stages import Stages
from burnish.gate.measure import Measurement, measure
from burnish.optimize.search import Search
from burnish.reports.decision import concluded
from burnish.reports.pages import gathering
from burnish.reports.pages.writing import redraw_after_change, write_run_page
from burnish.scoring.expectations import check_case
from burnish.scoring.kept import score_once
from burnish.scoring.report import QualityReport, quality_report
from burnish.wiring.project import Project
from burnish.wiring.stage_parts import traffic_of


async def run_cycle(project: Project, options: CycleOptions, report_dir: Path, resume: bool = False) -> CycleResult:
    cycle = await start_cycle(project, options, report_dir, resume)
    if isinstance(cycle, CycleResult):
        return cycle
    log.info("Cycle %s, from version %d of the prompt.", cycle.journal.cycle_id, cycle.incumbent.version)
    log.info("%s", textwrap.indent(cycle.incumbent.text.strip(), "  | ", lambda _: True))
    return _finish(cycle, await _loop(cycle), report_dir)


async def _loop(cycle: Started) -> CycleResult:
    # 1. Take sessions from the logs, or else run the agent on questions.
    asked = [] if cycle.given.logged else (await _once(cycle, "traffic", Questions, lambda: _draw(cycle))).cases
    sessions = await _once(cycle, "sessions", Sessions, lambda: _sessions(cycle, asked))
    # 2. Score them.
    await _once(cycle, "quality", QualityReport, lambda: _score(cycle, sessions, asked))

    stages, step = Stages(cycle.project, cycle.journal, cycle.tools), cycle.meter.step
    # 3. Cut cases from them, and hold some out for the gate.
    with step("mine"):
        await stages.mine()
    # 4. Find the sentences that cause the failures, and have the teacher show what a good run looks like.
    with step("teach"):
        await stages.teach()
    # 5. Search for a better prompt, on the development cases only.
    with step("optimize"):
        await stages.optimize()
    # 6. Test the best one against the live prompt, on the held-out cases.
    with step("gate"):
        await stages.gate()
    # 7. Release it if it won. No earlier stage changes the live prompt or the golden set.
    with step("release"):
        result = stages.release()

    # 8. Measure a released prompt on fresh questions. Their tool calls need the agent's code or a sandbox.
    if result.outcome != "promoted" or not (cycle.project.source.has_code or cycle.project.sandbox):
        return result
    try:
        return await _measure(cycle, result, stages, asked)
    except BudgetError:
        reasons = [*result.reasons, "The budget ran out before it could be measured on fresh questions."]
        return result.model_copy(update={"reasons": reasons} | asdict(cycle.meter.spent))
    except (ServiceError, InputError) as error:
        state = f"Version {result.version_after} is live, but measuring it failed."
        raise type(error)(f"{error} {state} Finish with: burnish cycle --resume") from error


async def _once(
    cycle: Started, stage: str, kind: type[StageRecord], run: Callable[[], Awaitable[StageRecord]]
) -> StageRecord:
    with cycle.meter.step(stage):
        return await cycle.journal.once(stage, kind, run)


async def _draw(cycle: Started) -> Questions:
    if cycle.given.questions:
        return Questions(cases=cycle.given.questions[: cycle.given.size])
    traffic = traffic_of(cycle.project, cycle.incumbent.text, cycle.tools)
    cases = await traffic.draw(cycle.given.size, cycle.project.golden.cases())
    if not cases:
        raise InputError("No new questions came from the traffic generator. Give some with --traffic FILE.")
    return Questions(cases=cases)


async def _sessions(cycle: Started, asked: list[Case]) -> Sessions:
    if cycle.given.logged:
        return cycle.given.logged
    log.info("Running the agent on %d questions.", len(asked))
    written = [cycle.given.as_written.get(case.id, case) for case in asked]
    runs = await cycle.project.runner.runs(cycle.incumbent.text, written, "Running the agent")
    version = {"prompt_version": str(cycle.incumbent.version)}
    return Sessions(
        sessions=[run.session.model_copy(update=version) for run in runs], checked=[run.checked for run in runs]
    )


async def _score(cycle: Started, batch: Sessions, asked: list[Case]) -> QualityReport:
    evaluator = cycle.project.evaluator(cycle.tools)
    log.info("Scoring %d sessions. The judge is %s.", len(batch.sessions), evaluator.panel.name)
    if asked:
        pairs = zip(asked, batch.sessions, strict=True)
        # A record of format 1 lacks the results of the cases' checks.
        checked = batch.checked or [check_case(case, session, session, None, False) for case, session in pairs]
        runs = list(zip(asked, batch.sessions, checked, strict=True))
        verdicts = await evaluator.score(cycle.incumbent.text, runs)
    else:
        verdicts = await score_once(cycle.project.store, evaluator.panel, batch.sessions)
    report = quality_report(batch.sessions, verdicts, cycle.project.config.limits)
    log.info("  %d of %d pass; %d are unscored.", report.rate.passed, report.scored, report.unscored)
    return report


async def _measure(cycle: Started, result: CycleResult, stages: Stages, asked: list[Case]) -> CycleResult:
    """Runs both prompts on fresh questions. Their figures replace the held-out ones in the result."""
    fresh = (await _once(cycle, "fresh_traffic", Questions, lambda: _draw_fresh(cycle, asked))).cases
    changes: dict[str, object] = {"reasons": [*result.reasons, "There were no fresh questions to measure it on."]}
    if fresh:
        log.info("Measuring both versions on %d fresh questions.", len(fresh))
        old, new = cycle.incumbent.text, cycle.project.registry.get(result.version_after).text
        gating, limits = await stages.gating(), cycle.project.config.limits
        measured = await _once(
            cycle, "measure", Measurement, lambda: measure(old, new, fresh, gating.evaluator, gating.teacher, limits)
        )
        if measured.before.scored and measured.after.scored:
            changes = figures("before", measured.before) | figures("after", measured.after)
            changes["quality_basis"] = "fresh"
        changes["knowledge_gaps"] = with_gaps(result.knowledge_gaps, measured.before_trials)
    return result.model_copy(update=changes | asdict(cycle.meter.spent))


async def _draw_fresh(cycle: Started, asked: list[Case]) -> Questions:
    store, count = cycle.project.store, cycle.project.config.measure_count
    earlier = [record for stage in ("traffic", "fresh_traffic") for record in records_of(store, stage, Questions)]
    used = [*cycle.project.golden.cases(), *(case for record in earlier for case in record.cases), *asked]
    if unused := distinct(cycle.given.questions, used):
        return Questions(cases=unused[:count])
    return Questions(cases=await traffic_of(cycle.project, cycle.incumbent.text, cycle.tools).draw(count, used))


def _finish(cycle: Started, result: CycleResult, report_dir: Path) -> CycleResult:
    """Draws the cycle's page and writes its result, which marks the cycle as finished."""
    project, journal = cycle.project, cycle.journal
    result = concluded(project, journal, result.model_copy(update=_call_counts(cycle)))
    page = write_run_page(report_dir, gathering.of_cycle(project, journal, result))
    result = journal.write(RESULT, result.model_copy(update={"page": str(page)}))
    journal.ledger.clear()
    # A waiting candidate's page takes the cycle's problems from the result.
    redraw_after_change(project)
    return result


def _call_counts(cycle: Started) -> dict[str, object]:
    by_stage, search = cycle.journal.ledger.calls_by_step(), cycle.journal.read("optimizer", Search)
    finalist = search.finalist if search and not cycle.is_resumed else None
    tried_at = cycle.meter.calls_before.get(finalist) if finalist else None
    before = sum(by_stage.get(stage, 0) for stage in ("traffic", "sessions", "quality", "mine"))
    return {"calls_by_stage": by_stage, "calls_to_finalist": None if tried_at is None else tried_at - before}
