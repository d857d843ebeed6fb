"""The quality of logged sessions."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from burnish.api.calling import ConfigSource, Sources, open_project, source_names
from burnish.api.judging import choose_panel, read_labelled, redacted
from burnish.cases.clustering import choose_embedder
from burnish.core.commands import NextStep
from burnish.core.concurrency import wait_for
from burnish.core.config import Limits
from burnish.core.errors import InputError
from burnish.core.files import read_json
from burnish.core.progress import log
from burnish.core.records import parse
from burnish.core.session import Session
from burnish.logs.sources import read_sessions, select
from burnish.reports.layout import counted, excerpt
from burnish.reports.next_steps import after_report
from burnish.scoring.calibration import Correction, correction, labelled
from burnish.scoring.causes import Cluster, failure_clusters
from burnish.scoring.faults import without_misleading_rules
from burnish.scoring.label_file import existing_labels
from burnish.scoring.label_matching import labelled_once
from burnish.scoring.outcomes import OutcomeSignal
from burnish.scoring.problems import Explanation, Problem, beside_explained
from burnish.scoring.report import QualityReport, failures, quality_report, without_the_rules_passes
from burnish.scoring.standard import Standard
from burnish.scoring.statistics import pass_rate
from burnish.telemetry.events import sessions_judged
from burnish.wiring.scorers import read_policy

_MADE_UP = (
    "These are sample logs. They are made up, and so is the shop. The faulty sentences and their fixes come from a "
    "saved run of burnish explain with a large model."
)


class ReportResult(QualityReport):
    skipped: int
    """Lines, traces or sessions that could not be read."""
    faults_found: int
    """The sessions that failed."""
    corrected: Correction | None
    """The quality after correcting for the judge's error. None without labels."""
    problems: list[Problem]
    clusters: list[Cluster]
    page: str | None
    next_step: NextStep


def run_report(
    sources: Sources,
    config: "ConfigSource | None" = None,
    *,
    app_name: str | None = None,
    time_period: str | None = None,
    limit: int | None = None,
    judge_model: str | None = None,
    rubric: str | None = None,
    labels: str | Path | None = None,
    html: str | Path | None = None,
    signals: str | Path | None = None,
    outcome_signal: str | None = None,
    outcome_threshold: float | None = None,
    policy: str | Path | None = None,
    explained: str | Path | None = None,
    is_sample: bool = False,
) -> ReportResult:
    """Scores logged sessions and lists their problems. With no config or `judge_model`, it only finds faults.

    `explained` is a file of `explain --json` on the same logs, whose causes are shown. `is_sample` says that the
    logs are Burnish's made-up ones.
    """
    if not (names := source_names(sources)):
        raise InputError("Give at least one source of logs.")
    if limit is not None and limit < 1:
        raise InputError(f"limit is {limit}. It must be at least 1.")
    if html:
        # Slow to import, and most reports write no page.
        from burnish.reports.pages.gathering import of_report
        from burnish.reports.pages.writing import require_report_page, write_report_page

        require_report_page(Path(html))
    found = _explained(Path(explained)) if explained else []
    project = open_project(config) if config else None
    if project:
        project = project.with_settings(
            labels_path=labels and Path(labels),
            policy_path=policy and Path(policy),
            outcome_signal=outcome_signal,
            outcome_threshold=outcome_threshold,
        )
    reading = read_sessions(names, app_name, time_period, limit, signals)
    chosen = redacted(project, select(reading.sessions, app_name, time_period, limit), outcome_signal)
    labels = labels or (existing_labels(project.config, project.folder) if project else None)
    # A session that is both reported and labelled is judged once.
    chosen, others = labelled_once(chosen, read_labelled(project, Path(labels))[0] if labels else [])
    embedder = project.make_embedder(judge_model) if project else choose_embedder(None, judge_model)

    panel = choose_panel(project, judge_model, rubric)
    if not project:
        signal = OutcomeSignal(outcome_signal, outcome_threshold) if outcome_signal else None
        standard = Standard(read_policy(Path(policy)), is_stated=True) if policy else Standard()
        panel = replace(panel, signal=signal, standard=standard)
    panel.require_scorable(chosen)
    verdicts = wait_for(panel.score_logged([*chosen, *others]))
    own, faults_only = verdicts[: len(chosen)], not (project or judge_model)
    shown = list(map(without_the_rules_passes, own)) if faults_only else own
    report = quality_report(chosen, shown, project.config.limits if project else Limits(), faults_only)
    sessions_judged(report)
    notice = _unused_signals(chosen) if faults_only and not outcome_signal else ""
    if is_sample:
        notice = _MADE_UP if judge_model else f"{_MADE_UP} No model is called now."
    if notice:
        log.info("%s", notice)
    corrected = None
    if known := [pair for pair in zip([*chosen, *others], verdicts, strict=True) if labelled([pair[0]])]:
        judged = pass_rate(verdict.passed_by_scorers for verdict in own)
        corrected = correction(judged, [session for session, _ in known], [verdict for _, verdict in known])
    clusters = failure_clusters(failures(chosen, own), embedder)
    telling = report.model_copy(update={"verdicts": without_misleading_rules(chosen, shown)})
    problems = beside_explained(found, list(zip(chosen, telling.verdicts, strict=True)))
    if absent := len(found) - sum(problem.has_a_cause for problem in problems):
        log.warning("%s has %s that none of these sessions has.", explained, counted(absent, "problem"))
    step = after_report(
        project.commands if project else None, report.scored, clusters, [] if is_sample else names, signals
    )
    if page := str(html) if html else None:
        write_report_page(Path(page), of_report(app_name, chosen, telling, clusters, corrected, problems, step, notice))
    return ReportResult(
        **dict(report),
        skipped=len(reading.problems),
        faults_found=sum(verdict.passed is False for verdict in own),
        corrected=corrected,
        problems=problems,
        clusters=clusters,
        page=page,
        next_step=step,
    )


def _explained(path: Path) -> list[Problem]:
    return [problem for problem in parse(Explanation, read_json(path), path).problems if problem.has_a_cause]


def _unused_signals(sessions: Sequence[Session]) -> str:
    names = ", ".join(sorted({excerpt(name) for session in sessions for name in session.signals})[:5])
    return names and f"To judge sessions by a logged signal ({names}), add --outcome-signal NAME."
