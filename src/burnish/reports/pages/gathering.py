"""From the records of a cycle, a gate or a report to what its page says."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from burnish.core.commands import NextStep
from burnish.core.session import Session
from burnish.core.spending import Spending
from burnish.cycle.findings import with_gaps
from burnish.cycle.journal import RESULT, Journal
from burnish.cycle.records import CycleOutcome, CycleResult, Sessions
from burnish.gate.decision import Comparison
from burnish.gate.evidence import Pairing
from burnish.gate.measure import Measurement
from burnish.gate.record import GateRecord
from burnish.optimize.search import Search
from burnish.release.in_code import comparable
from burnish.release.promotion import Promotion
from burnish.release.registry import PromptVersion
from burnish.reports.decision import plain_decision, records_behind
from burnish.reports.next_steps import after_release
from burnish.reports.pages.content import CasePair, Category, Judged, QualityFigure, RunContent, Tried
from burnish.reports.quality import NO_FIGURE, OF_THE_RATED, faults_found, is_in_doubt
from burnish.scoring.calibration import Correction
from burnish.scoring.causes import Cluster
from burnish.scoring.problems import Explanation, Problem
from burnish.scoring.report import QualityReport
from burnish.scoring.statistics import pass_rate
from burnish.wiring.project import Project


def of_cycle(project: Project, journal: Journal, result: CycleResult) -> RunContent:
    sessions, quality = journal.require("sessions", Sessions).sessions, journal.require("quality", QualityReport)
    search, gate = journal.read("optimizer", Search), journal.read("gate", GateRecord)
    measured = journal.read("measure", Measurement)
    found = _of_sessions(sessions, quality, result.version_before, result.problems)
    scores = found["scores"]
    if measured and result.quality_basis == "fresh":
        scores = [QualityFigure(basis="fresh", before=measured.before.rate, after=measured.after.rate), *scores]
    found |= result.model_dump(include={"metrics_before", "metrics_after"}) | {"metrics_basis": result.quality_basis}
    if gate:
        evidence = _of_gate(gate)
        scores = [*evidence["scores"], *scores]
        found = found | evidence if result.metrics_after is None else evidence | found
    return RunContent(
        **found | {"scores": scores, "knowledge_gaps": result.knowledge_gaps},
        kind="cycle",
        app_name=project.config.app_name,
        run_id=result.cycle_id,
        at=result.finished_at,
        outcome=result.outcome,
        reasons=result.reasons,
        decision=result.decision,
        next_step=result.next_step,
        live_version=result.version_before,
        candidate_version=result.candidate_version,
        **_prompts(project, project.registry.load(result.version_before).text, search.finalist if search else None),
        tried=[Tried(change=each.change, note=each.note) for each in search.attempts] if search else [],
        clusters=result.clusters,
        spent=Spending(result.model_calls, result.agent_runs, result.usd),
    )


def of_gate(
    project: Project,
    record: GateRecord,
    incumbent: PromptVersion,
    candidate: str,
    promotion: Promotion | None,
    next_step: NextStep | None,
) -> RunContent:
    outcome = promotion.outcome if promotion else "passed" if record.outcome == "promote" else record.outcome
    reasons = [*record.reasons, *(promotion.reasons if promotion else [])]
    version = promotion.version if promotion else None
    return RunContent(
        **_of_gate(record),
        kind="gate",
        app_name=project.config.app_name,
        outcome=outcome,
        reasons=reasons,
        decision=plain_decision(project, outcome, reasons, record, incumbent, candidate, version),
        next_step=next_step,
        live_version=incumbent.version,
        candidate_version=version,
        **_prompts(project, incumbent.text, candidate),
        spent=Spending(project.meter.model_calls, project.meter.agent_runs, project.meter.usd),
    )


def of_waiting(project: Project, notes: Sequence[str] = ()) -> RunContent | None:
    """The candidate that is not decided yet, with the evidence that it passed the gate on."""
    state = project.registry.state()
    if not state.candidate:
        return None
    if not (version := project.registry.readable(state.candidate.version)):
        return None
    journal, record = records_behind(project, version)
    search = journal.read_if_whole("optimizer", Search) if journal else None
    result = journal.read_if_whole(RESULT, CycleResult) if journal else None
    live = project.registry.load(state.live)
    outcome: CycleOutcome = "canary" if state.candidate.canary else "awaiting_approval"
    reasons = [*(version.gate.reasons if version.gate else []), *notes]
    return RunContent(
        **_of_gate(record) if record else {},
        kind="gate",
        app_name=project.config.app_name,
        at=version.created_at,
        outcome=outcome,
        reasons=reasons,
        decision=plain_decision(project, outcome, reasons, record, live, version.text, version.version, search),
        next_step=after_release(project, outcome),
        **_problems_behind(journal, result) if journal and result else {},
        live_version=state.live,
        candidate_version=version.version,
        **_prompts(project, live.text, version.text),
    )


def of_report(
    app_name: str | None,
    sessions: Sequence[Session],
    report: QualityReport,
    clusters: Sequence[Cluster],
    corrected: Correction | None,
    problems: Sequence[Problem],
    next_step: NextStep,
    notice: str,
) -> RunContent:
    prompts = Counter(session.instruction for session in sessions if session.instruction)
    logged_names = sorted({name for session in sessions if (name := session.app_name or session.agent)})
    reasons = [f"{report.scored:,} of {report.sessions:,} sessions were scored."]
    if report.faults_only:
        reasons = (
            [faults_found(report), OF_THE_RATED]
            if report.scored
            else [f"{report.sessions:,} sessions were read. {NO_FIGURE}"]
        )
    return RunContent(
        **_of_sessions(sessions, report, None, problems),
        kind="report",
        app_name=app_name or ", ".join(logged_names[:3]) or "Logged sessions",
        outcome="evaluated",
        reasons=reasons,
        faults_only=report.faults_only,
        corrected=corrected,
        clusters=list(clusters),
        metrics_before=report.metrics,
        logged_prompt=max(prompts, key=prompts.__getitem__, default=None),
        next_step=next_step,
        notice=notice,
    )


def of_explanation(
    app_name: str, prompt: str, sessions: Sequence[Session], report: QualityReport, found: Explanation
) -> RunContent:
    return RunContent(
        **_of_sessions(sessions, report, None, found.problems),
        kind="explain",
        app_name=app_name,
        outcome="evaluated",
        reasons=["The prompt was examined, and nothing was changed."],
        live_version=found.version,
        live_prompt=prompt,
        next_step=found.next_step,
        metrics_before=report.metrics,
        spent=Spending(found.model_calls, found.agent_runs, found.usd),
    )


def _problems_behind(journal: Journal, result: CycleResult) -> dict[str, Any]:
    """A cycle's problems, with their conversations unless those records have expired."""
    sessions, quality = journal.read_if_whole("sessions", Sessions), journal.read_if_whole("quality", QualityReport)
    found = _of_sessions(sessions.sessions, quality, None, result.problems) if sessions and quality else {}
    return {"problems": result.problems} | {key: found[key] for key in ("failed", "others") if found}


def _prompts(project: Project, live: str, candidate: str | None) -> dict[str, Any]:
    if candidate is not None:
        live, candidate = comparable(project.store, live, candidate)
    return {"live_prompt": live, "candidate_prompt": candidate}


def _of_sessions(
    sessions: Sequence[Session], report: QualityReport, version: int | None, problems: Sequence[Problem]
) -> dict[str, Any]:
    judged = [Judged(session=each, verdict=verdict) for each, verdict in zip(sessions, report.verdicts, strict=True)]
    # As in a cycle's result, other versions' sessions count only if there are no others.
    own = [each for each in judged if version is None or each.session.prompt_version in (None, str(version))] or judged
    rate = report.rate if report.faults_only else pass_rate(each.verdict.passed for each in own)
    has_a_figure = rate.scored if report.faults_only else own
    in_a_problem = {session_id for problem in problems for session_id in problem.session_ids}
    others = [each for each in judged if each.verdict.passed is not False and not is_in_doubt(each.verdict, report)]
    return {
        "problems": list(problems),
        "others": [each for each in others if each.session.session_id in in_a_problem],
        "scores": [QualityFigure(basis="traffic", before=rate)] if has_a_figure else [],
        "failed": [each for each in judged if each.verdict.passed is False],
        "unscored": [each for each in judged if is_in_doubt(each.verdict, report)],
        "judge": report.verdicts[0].judge if report.verdicts else "",
    }


def _of_gate(record: GateRecord) -> dict[str, Any]:
    look = Pairing(record.pairs)
    cases = [case for case in look.cases if case.scored]
    by_category: dict[str, list[Comparison]] = defaultdict(list)
    for case in cases:
        by_category[case.category].append(case)

    def changes(ids: set[str], outcomes: tuple[bool, bool]) -> list[CasePair]:
        pairs = {
            old.case.id: (old, new)
            for old, new in look.pairs
            if old.case.id in ids and (old.passed, new.passed) == outcomes
        }
        return [CasePair(live=old, candidate=new) for old, new in pairs.values()]

    pinned = {trial.case.id: trial for trial in record.pinned_trials if trial.passed is False}
    lost = {case.case_id for case in cases if case.lost}
    lost_whole = [each for each in _lost_whole(record) if each.candidate.case.id not in lost]
    metrics = {"metrics_before": record.metrics_before, "metrics_after": record.metrics_after}
    return {
        "scores": [QualityFigure(basis="held_out", before=record.before, after=record.after)]
        if record.before.scored
        else [],
        "categories": [
            Category(
                name=name,
                before=pass_rate(each.working for each in group),
                after=pass_rate(each.works_now for each in group),
            )
            for name, group in sorted(by_category.items(), key=lambda item: (min(_gain(item[1]), 0), -len(item[1])))
        ],
        "compared": len(cases) + len(lost_whole),
        "fixed": changes({case.case_id for case in cases if case.works_now and not case.working}, (False, True)),
        "lost": changes(lost, (True, False)) + lost_whole,
        "failed_pinned": [CasePair(live=None, candidate=trial) for trial in pinned.values()],
        "knowledge_gaps": with_gaps([], record.incumbent_trials),
        "judge": record.binding.judge,
        "models": record.model_versions or record.binding.models,
        "move": record.move,
        **(metrics | {"metrics_basis": "held_out"} if cases else {}),
    }


def _lost_whole(record: GateRecord) -> list[CasePair]:
    if not (whole := record.whole):
        return []
    first = Pairing([*zip(whole.incumbent_trials, whole.candidate_trials, strict=True)]).first_runs
    return [CasePair(live=old, candidate=new) for old, new in (first[case.id] for case in whole.lost_cases)]


def _gain(cases: Sequence[Comparison]) -> int:
    return sum(case.works_now - case.working for case in cases)
