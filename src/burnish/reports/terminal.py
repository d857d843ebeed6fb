"""Results as plain text."""

from collections.abc import Sequence

from burnish.cycle_records import CycleResult
from burnish.quality.metrics import Metric, Metrics
from burnish.quality.report import QualityReport
from burnish.release.gate_record import GateRecord, LostCase
from burnish.sessions.record import Session

_EXAMPLES_SHOWN = 10
_EXCERPT_CHARACTERS = 160
_BASES = {"traffic": "this cycle's traffic", "held_out": "the held-out cases", "fresh": "fresh questions"}


def excerpt(text: str | None) -> str:
    line = " ".join((text or "").split())
    return line if len(line) <= _EXCERPT_CHARACTERS else f"{line[: _EXCERPT_CHARACTERS - 1]}…"


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]


def _quality(value: float | None, interval: tuple[float, float] | None) -> str:
    return "no data" if value is None or interval is None else f"{value:.0%} ({interval[0]:.0%} to {interval[1]:.0%})"


def _number(name: str, value: float) -> str:
    return f"{value:.0%}" if name == "error_rate" else f"{value:,.0f}"


def _metric(name: str, metric: Metric) -> str:
    if metric.value is None:
        return "not logged"
    return _number(name, metric.value) + ("" if metric.within_limit else " OVER")


def _side_by_side(headings: list[str], qualities: list[str], metrics: list[Metrics]) -> list[str]:
    rows = [["", *headings, "limit"], ["quality (95% interval)", *qualities, ""]]
    for name, first in metrics[0].items():
        label = name if name == "error_rate" else f"{name} (p95)"
        rows.append([label, *(_metric(name, each[name]) for each in metrics), _number(name, first.limit)])
    return table(rows)


def _listing(heading: str, items: Sequence[str]) -> list[str]:
    if not items:
        return []
    more = [f"  and {len(items) - _EXAMPLES_SHOWN} more"] if len(items) > _EXAMPLES_SHOWN else []
    return ["", heading, *(f"  {item}" for item in items[:_EXAMPLES_SHOWN]), *more]


def _lost(cases: Sequence[LostCase]) -> list[str]:
    items = [f"{excerpt(c.question)}\n    before: {excerpt(c.before)}\n    after:  {excerpt(c.after)}" for c in cases]
    return _listing("Cases that the candidate lost:", items)


def quality_text(report: QualityReport) -> str:
    def verdicts(outcome: bool | None) -> list[str]:
        return [f"{excerpt(v.session_id)}: {excerpt(v.reason)}" for v in report.verdicts if v.passed is outcome]

    return "\n".join(
        [
            f"{report.sessions} sessions: {report.scored} scored, {report.unscored} unscored.",
            *_side_by_side([""], [_quality(report.quality, report.interval)], [report.metrics]),
            *_listing("Failures:", verdicts(False)),
            *_listing("Unscored:", verdicts(None)),
        ]
    )


def gate_text(record: GateRecord) -> str:
    lines = [f"Gate: {record.outcome}", *(f"  {reason}" for reason in record.reasons)]
    if record.before.scored:
        qualities = [_quality(rate.value, rate.interval) for rate in (record.before, record.after)]
        lines += ["", *_side_by_side(["live", "candidate"], qualities, [record.metrics_before, record.metrics_after])]
    return "\n".join([*lines, *_lost(record.lost_cases)])


def cycle_text(result: CycleResult) -> str:
    headings, metrics = [f"version {result.version_before}"], [result.metrics_before]
    qualities = [_quality(result.quality_before, result.interval_before)]
    cost = f", ${result.usd:,.2f}" if result.usd else ""
    if result.metrics_after:
        headings.append(f"version {result.version_after}")
        qualities.append(_quality(result.quality_after, result.interval_after))
        metrics.append(result.metrics_after)
    return "\n".join(
        [
            f"Outcome: {result.outcome}",
            *(f"  {reason}" for reason in result.reasons),
            *(["", result.diff] if result.diff else []),
            "",
            f"On {_BASES[result.quality_basis]}:",
            *_side_by_side(headings, qualities, metrics),
            *_lost(result.lost_cases),
            *_listing("Knowledge gaps, which no prompt can fix:", [excerpt(gap) for gap in result.knowledge_gaps]),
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
