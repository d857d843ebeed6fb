"""Builds a cycle's result from its records."""

from typing import Any

from burnish.cycle.findings import clusters, with_gaps
from burnish.cycle.problems import problems_of
from burnish.cycle.records import CycleResult
from burnish.cycle.state import CycleState, Ending
from burnish.gate.record import GateRecord
from burnish.optimize.search import Search
from burnish.scoring.report import QualityReport
from burnish.wiring.project import Project


def result_of(project: Project, state: CycleState, ending: Ending, **found: Any) -> CycleResult:
    """`found` has more fields of the result, and overrides the defaults."""
    journal = state.journal
    gate = journal.read("gate", GateRecord)
    trials = gate.incumbent_trials if gate else []
    search = journal.read("optimizer", Search)
    lessons = [lesson.in_light_of(search.answered if search else ()) for lesson in state.lessons]
    gaps = [lesson.case.question for lesson in lessons if lesson.outcome == "gap"]
    return CycleResult(
        cycle_id=journal.cycle_id,
        outcome=ending[0],
        reasons=ending[1],
        version_before=state.start.version,
        sessions=len(state.sessions),
        knowledge_gaps=with_gaps(gaps, trials),
        clusters=clusters(state.judged, lessons, gate, project.embedder),
        problems=problems_of(state.diagnosis, state.learnt_from, project.registry.get(state.start.version).text),
        move=gate.move if gate else None,
        lost_cases=gate.lost_cases if gate else [],
        agent_runs=project.meter.agent_runs,
        model_calls=project.meter.model_calls,
        usd=project.meter.usd,
        report_dir=journal.location,
        **{"version_after": state.start.version} | figures("before", state.quality) | found,
    )


def held_out_figures(record: GateRecord) -> dict[str, Any]:
    return {
        "quality_basis": "held_out",
        "quality_before": record.before.value,
        "interval_before": record.before.interval,
        "metrics_before": record.metrics_before,
        "quality_after": record.after.value,
        "interval_after": record.after.interval,
        "metrics_after": record.metrics_after,
    }


def figures(side: str, report: QualityReport) -> dict[str, Any]:
    return {f"quality_{side}": report.quality, f"interval_{side}": report.interval, f"metrics_{side}": report.metrics}
