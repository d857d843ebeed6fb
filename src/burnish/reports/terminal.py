"""Results as plain text."""

from collections.abc import Sequence

from burnish.cycle_records import CycleResult
from burnish.release.gate_record import GateRecord, LostCase
from burnish.reports.causes import clusters_text
from burnish.reports.layout import excerpt, listing, quality_with_interval, side_by_side
from burnish.sessions.record import Session

_BASES = {"traffic": "this cycle's traffic", "held_out": "the held-out cases", "fresh": "fresh questions"}


def _lost(cases: Sequence[LostCase]) -> list[str]:
    items = [f"{excerpt(c.question)}\n    before: {excerpt(c.before)}\n    after:  {excerpt(c.after)}" for c in cases]
    return listing("Cases that the candidate lost:", items)


def gate_text(record: GateRecord) -> str:
    lines = [f"Gate: {record.outcome}", *(f"  {reason}" for reason in record.reasons)]
    if record.before.scored:
        qualities = [quality_with_interval(rate.value, rate.interval) for rate in (record.before, record.after)]
        lines += ["", *side_by_side(["live", "candidate"], qualities, [record.metrics_before, record.metrics_after])]
    return "\n".join([*lines, *_lost(record.lost_cases)])


def cycle_text(result: CycleResult) -> str:
    headings, metrics = [f"version {result.version_before}"], [result.metrics_before]
    qualities = [quality_with_interval(result.quality_before, result.interval_before)]
    if result.metrics_after:
        headings.append(f"version {result.candidate_version}")
        qualities.append(quality_with_interval(result.quality_after, result.interval_after))
        metrics.append(result.metrics_after)
    figures = [f"On {_BASES[result.quality_basis]}:", *side_by_side(headings, qualities, metrics)]
    for_people = [cluster for cluster in result.clusters if cluster.cause != "prompt"]
    cost = f", ${result.usd:,.2f}" if result.usd else ""
    return "\n".join(
        [
            f"Outcome: {result.outcome}",
            *(f"  {reason}" for reason in result.reasons),
            *(["", result.diff] if result.diff else []),
            *(["", *figures] if result.metrics_before else []),
            *_lost(result.lost_cases),
            *(["", clusters_text(for_people)] if for_people else []),
            *listing("Knowledge gaps, which no prompt can fix:", [excerpt(gap) for gap in result.knowledge_gaps]),
            "",
            f"{result.agent_runs} agent runs and {result.model_calls} model calls{cost}. Records: {result.report_dir}",
        ]
    )


def session_text(session: Session) -> str:
    lines = [f"Session {excerpt(session.session_id)}" + ("" if session.complete else " (incomplete)")]
    for turn in session.turns:
        lines.append(f"  user:  {' '.join(turn.user.split())}")
        lines += [f"  tool:  {excerpt(f'{c.name} {c.args} -> {c.error or c.result}')}" for c in turn.tool_calls]
        lines.append(f"  agent: {' '.join((turn.answer or '(no answer)').split())}")
    return "\n".join(lines + ([f"  error: {excerpt(session.failure)}"] if session.failure else []))
