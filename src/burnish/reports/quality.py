"""A quality report and a judge's calibration, as plain text."""

from collections.abc import Sequence

from burnish.reports.layout import counted, excerpt, listing, quality_with_interval, side_by_side, table
from burnish.scoring.calibration import Agreement, Calibration, Correction
from burnish.scoring.report import QualityReport
from burnish.scoring.verdict import Verdict

_FIGURES = ("balanced_accuracy", "kappa", "false_pass_rate", "false_fail_rate")
OF_THE_RATED = "The quality is of the sessions that have a label or a signal, and those that crashed."
NO_FIGURE = "The rules miss many faults, so there is no quality figure. For one, add --judge-model or --outcome-signal."


def faults_found(report: QualityReport) -> str:
    return f"Faults found in {sum(each.passed is False for each in report.verdicts):,} of {report.sessions:,} sessions."


def is_in_doubt(verdict: Verdict, report: QualityReport) -> bool:
    """Whether an unscored session is worth listing. With no judge, a session with no fault is unscored too."""
    return verdict.passed is None and (bool(verdict.scores) or not report.faults_only)


def quality_text(report: QualityReport, corrected: Correction | None) -> str:
    upset = [
        f"{excerpt(verdict.session_id)}: after answer {found.turn + 1}, {', '.join(found.signals).replace('_', ' ')}"
        for verdict in report.verdicts
        if (found := verdict.frustration)
    ]
    counts = f": {report.scored} scored, {report.unscored} unscored"
    return "\n".join(
        [
            f"{counted(report.sessions, 'session')}{'' if report.faults_only else counts}.",
            f"Judge: {excerpt(report.verdicts[0].judge)}",
            *side_by_side([""], [quality_with_interval(report.quality, report.interval)], [report.metrics]),
            *(["", _correction(corrected)] if corrected else []),
            *listing("Failures:", _reasons([verdict for verdict in report.verdicts if verdict.passed is False])),
            *listing("Frustrated users:", upset),
            *listing("Unscored:", _reasons([verdict for verdict in report.verdicts if is_in_doubt(verdict, report)])),
        ]
    )


def calibration_text(result: Calibration) -> str:
    compared = {excerpt(name): each for name, each in result.aspects.items() if each.scored}
    lacking = ", ".join(excerpt(name) for name, each in result.aspects.items() if not each.scored)
    shown = {"pass or fail": result, **(compared if len(result.aspects) > 1 else {})}
    rows = [[name, *(_figure(each, figure) for figure in _FIGURES)] for name, each in shown.items()]
    counts = result.confusion
    good, bad = counts.true_passes + counts.false_fails, counts.true_fails + counts.false_passes
    return "\n".join(
        [
            f"Judge: {excerpt(result.judge)}",
            f"Labels for {_names(list(result.aspects))}: {result.scored} scored, {result.unscored} unscored.",
            f"People passed {good}, of which the judge failed {counts.false_fails}.",
            f"People failed {bad}, of which the judge passed {counts.false_passes}.",
            *([f"Neither the judge nor a scorer gave a score for: {lacking}."] if lacking else []),
            *_weighting(result),
            "",
            *table([["95% intervals", *(figure.replace("_", " ") for figure in _FIGURES)], *rows]),
            *listing("Where the judge differs:", _reasons(result.disagreements)),
        ]
    )


def _names(aspects: Sequence[str]) -> str:
    *first, last = map(excerpt, aspects)
    return f"{', '.join(first)} and {last}" if first else last


def _weighting(result: Agreement) -> list[str]:
    lines = ["Some were picked by doubt, so the figures weigh each label by the sessions that it stands for."]
    if result.awaiting_random:
        lines.append(f"{result.awaiting_random} count for nothing until more are labelled with `burnish review`.")
    return lines if result.weighted else []


def _reasons(verdicts: Sequence[Verdict]) -> list[str]:
    return [f"{excerpt(verdict.session_id)}: {excerpt(verdict.reason)}" for verdict in verdicts]


def _correction(corrected: Correction) -> str:
    if corrected.reason:
        return f"Not corrected for the judge's error. {corrected.reason}"
    basis = f"{corrected.labelled} {'weighted ' if corrected.weighted else ''}labels for {_names(corrected.aspects)}"
    return f"Corrected for the judge's error on {basis}: {quality_with_interval(corrected.quality, corrected.interval)}"


def _figure(agreement: Agreement, name: str) -> str:
    if name not in agreement.intervals:
        return "no data"
    low, high = agreement.intervals[name]
    return f"{getattr(agreement, name):.2f} ({low:.2f} to {high:.2f})"
