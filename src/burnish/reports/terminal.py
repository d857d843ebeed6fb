"""Results as plain text. The summary comes last, where a terminal leaves it in view."""

from collections.abc import Sequence

from burnish.core.session import Session, ToolCall
from burnish.cycle.plain_decision import PlainDecision
from burnish.cycle.records import CycleResult
from burnish.gate.record import GateRecord, LostCase, MoveRecord
from burnish.reports.causes import subjects_text
from burnish.reports.layout import cost_of_1000, counted, excerpt, listing, quality_with_interval, side_by_side
from burnish.reports.problems import problems_text
from burnish.reports.quality import NO_FIGURE, OF_THE_RATED, faults_found, quality_text
from burnish.scoring.calibration import Correction
from burnish.scoring.causes import Cluster
from burnish.scoring.metrics import Metrics
from burnish.scoring.problems import Problem
from burnish.scoring.report import QualityReport

_BASES = {"traffic": "this cycle's traffic", "held_out": "the held-out cases", "fresh": "fresh questions"}


def _lost(cases: Sequence[LostCase]) -> list[str]:
    items = [f"{excerpt(c.question)}\n    before: {excerpt(c.before)}\n    after:  {excerpt(c.after)}" for c in cases]
    return listing("Cases that the candidate lost:", items)


def _of_a_move(move: MoveRecord, metrics: Sequence[Metrics]) -> tuple[list[str], list[list[str]]]:
    """The columns' headings, and more rows."""
    means = [each["latency_ms"].mean for each in metrics]
    return [", ".join(models) for models in (move.models_before, move.models_after)], [
        ["latency_ms (mean)", *("not logged" if mean is None else f"{mean:,.0f}" for mean in means), ""],
        ["cost of 1,000 runs", *map(cost_of_1000, (move.usd_per_run_before, move.usd_per_run_after)), ""],
    ]


def decision_lines(decision: PlainDecision) -> list[str]:
    """The statistics are left to the page and to --json."""
    lines = [f"{decision.headline}."] if decision.headline else []
    lines += decision.words
    if waits := [*decision.waits_because, *decision.refusals_in_doubt]:
        lines += ["A person must decide:", *(f"  {reason}" for reason in waits)]
    rules = [f"{'Rewritten' if rule.new else 'Deleted'}: {excerpt(rule.old)}" for rule in decision.changed_rules]
    lines += listing(f"The candidate changes {counted(len(rules), 'rule')} that you wrote:", rules)[1:]
    return [f"  {line}" for line in lines]


def gate_text(record: GateRecord, decision: PlainDecision, diff: str, page: str) -> str:
    qualities = [quality_with_interval(rate.value, rate.interval) for rate in (record.before, record.after)]
    metrics = [record.metrics_before, record.metrics_after]
    headings, more = _of_a_move(record.move, metrics) if record.move else (["before", "candidate"], [])
    figures = side_by_side(headings, qualities, metrics, more)
    return _paragraphs(
        _lost(record.lost_cases),
        figures if record.before.scored else [],
        [diff],
        [f"Gate: {record.outcome}", *decision_lines(decision), f"Page: {page}"],
    )


def cycle_text(result: CycleResult, turned_down: str = "") -> str:
    """`turned_down` is the diff of a candidate that did not pass the gate."""
    headings, metrics = [f"version {result.version_before}"], [result.metrics_before]
    qualities = [quality_with_interval(result.quality_before, result.interval_before)]
    if result.metrics_after:
        headings.append(f"version {result.candidate_version}")
        qualities.append(quality_with_interval(result.quality_after, result.interval_after))
        metrics.append(result.metrics_after)
    more: list[list[str]] = []
    if result.move and result.metrics_after:
        headings, more = _of_a_move(result.move, metrics)
    figures = [f"On {_BASES[result.quality_basis]}:", *side_by_side(headings, qualities, metrics, more)]
    cost = f", ${result.usd:,.2f}" if result.usd else ""
    return _paragraphs(
        [
            problems_text(
                [each for each in result.problems if each.has_a_cause or result.candidate_version is None], False
            )
        ],
        [subjects_text(result.clusters)],
        listing("Knowledge gaps, for which the tools gave no answer:", [excerpt(gap) for gap in result.knowledge_gaps]),
        _lost(result.lost_cases),
        figures if result.metrics_before else [],
        [result.diff or turned_down],
        [
            f"Outcome: {result.outcome}",
            *decision_lines(result.decision or PlainDecision(headline="", words=result.reasons)),
            f"  It took {result.agent_runs:,} agent runs and {result.model_calls:,} model calls{cost}.",
            *([f"Page: {result.page}"] if result.page else []),
        ],
    )


def report_text(
    report: QualityReport,
    corrected: Correction | None,
    problems: Sequence[Problem],
    clusters: Sequence[Cluster],
    page: str | None,
) -> str:
    quality = quality_with_interval(report.quality, report.interval)
    summary = f"Quality: {quality}. {report.rate.passed:,} of {report.scored:,} scored sessions pass."
    if report.faults_only:
        rated = f"{summary} {OF_THE_RATED}" if report.scored else NO_FIGURE
        summary = f"{faults_found(report)}\n{rated}"
    return _paragraphs(
        [problems_text(problems, were_examined=False)],
        [subjects_text(clusters)],
        [quality_text(report, corrected)],
        [summary, f"Page: {page or 'none. --html FILE writes one.'}"],
    )


def _paragraphs(*paragraphs: Sequence[str]) -> str:
    return "\n\n".join(filter(None, ("\n".join(lines).strip("\n") for lines in paragraphs)))


def session_text(session: Session) -> str:
    lines = [f"Session {excerpt(session.session_id)}" + ("" if session.complete else " (incomplete)")]
    for turn in session.turns:
        lines.append(f"  user:  {' '.join(turn.user.split())}")
        lines += [f"  tool:  {excerpt(f'{call.name} {call.args} -> {_result(call)}')}" for call in turn.tool_calls]
        lines.append(f"  agent: {' '.join((turn.answer or '(no answer)').split())}")
    if session.last_words:
        lines.append(f"  user:  {' '.join(session.last_words.split())}")
    return "\n".join(lines + ([f"  error: {excerpt(session.failure)}"] if session.failure else []))


def _result(call: ToolCall) -> object:
    return "(not run)" if call.withheld else call.error or call.result
