"""Chooses the scorers and the redactor for commands that also work with no config."""

from pathlib import Path
from typing import TYPE_CHECKING

from burnish.core.config import NO_JUDGE, RULES
from burnish.core.errors import InputError
from burnish.core.progress import log, track
from burnish.core.session import Session
from burnish.logs.sources import read_sessions
from burnish.privacy import Redactor
from burnish.scoring.calibration import labelled
from burnish.scoring.panel import Panel
from burnish.wiring.scorers import panel_of

if TYPE_CHECKING:
    from burnish.wiring.project import Project


def read_labelled(project: "Project | None", file: Path) -> tuple[list[Session], dict[str, int]]:
    """The sessions that have a label, and counts of what was left out."""
    reading = read_sessions([str(file)])
    sessions = labelled(reading.sessions)
    if not sessions:
        raise InputError(
            f'{file}: no session has a label. Use `burnish review`, or give each one a "label" such as '
            '{"task": true, "policy": false, "grounding": true}, with any of those keys.'
        )
    if unlabelled := len(reading.sessions) - len(sessions):
        log.warning("%s: left out %d of %d sessions, which have no label.", file, unlabelled, len(reading.sessions))
    return redacted(project, sessions), {"unlabelled": unlabelled, "skipped": len(reading.problems)}


def redacted(project: "Project | None", sessions: list[Session], outcome_signal: str | None = None) -> list[Session]:
    redactor = project.redactor if project else Redactor(outcome_signal=outcome_signal)
    return [redactor.session(session) for session in track(sessions, "Redacting")]


def choose_panel(project: "Project | None", model_id: str | None, rubric: str | None) -> Panel:
    """The project's scorers, with the judge and the rubric replaced by any that are given."""
    if project:
        return project.with_settings(judge_model_id=model_id, judge_rubric=rubric).panel
    if not model_id:
        log.info("The rules alone are looking for faults, and miss many. Add --judge-model for a model's verdicts.")
    if not model_id or model_id in (RULES, NO_JUDGE):
        return panel_of(None, model_id, rubric)
    from burnish.models.standalone import standalone_caller

    return panel_of(standalone_caller(model_id), model_id, rubric)
