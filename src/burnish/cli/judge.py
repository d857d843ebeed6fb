"""`burnish judge`, and the judge for any command that works with no config."""

import asyncio
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from burnish.cli.common import Call, command
from burnish.errors import InputError
from burnish.progress import log
from burnish.sessions.record import Session
from burnish.sessions.sources import read_sessions

if TYPE_CHECKING:
    from burnish.quality.judge import Judge

app = typer.Typer(no_args_is_help=True, help="Find out how far to trust the judge.")

JudgeModel = Annotated[str | None, typer.Option(help="A model, or `rules`.")]
Rubric = Annotated[str | None, typer.Option(metavar="TEXT", help="What else a good answer must do, in your words.")]


@app.command()
@command
def calibrate(
    call: Call,
    file: Annotated[Path, typer.Argument(help="Sessions, each with a label.")],
    judge_model: JudgeModel = None,
    rubric: Rubric = None,
) -> None:
    """Measure the judge's agreement with people's labels."""
    from burnish.quality import calibration
    from burnish.reports.quality import calibration_text

    sessions, left_out = read_labelled(call, file)
    result = asyncio.run(calibration.calibrate(choose_judge(call, judge_model, rubric), sessions))
    call.show(result.model_dump(mode="json") | left_out, calibration_text(result))


def read_labelled(call: Call, file: Path) -> tuple[list[Session], dict[str, int]]:
    """The sessions that have a label, and counts of what was left out."""
    from burnish.quality.calibration import labelled

    reading = read_sessions([str(file)])
    sessions = labelled(reading.sessions)
    if not sessions:
        raise InputError(
            f'{file}: no session has a label. Give each one "label": {{"grounding": "grounded" or "ungrounded", '
            '"usefulness": "meaningful", "partial" or "unhelpful"}, with either key or both.'
        )
    if unlabelled := len(reading.sessions) - len(sessions):
        log.warning("%s: left out %d of %d sessions, which have no label.", file, unlabelled, len(reading.sessions))
    return redacted(call, sessions), {"unlabelled": unlabelled, "skipped": len(reading.problems)}


def redacted(call: Call, sessions: list[Session]) -> list[Session]:
    from burnish.privacy import Redactor

    redactor = call.project.redactor if call.has_config else Redactor()
    return [redactor.session(session) for session in sessions]


def choose_judge(call: Call, model_id: str | None, rubric: str | None) -> "Judge":
    from burnish.config import Budget
    from burnish.models.calls import Caller, prepare
    from burnish.models.meter import Meter
    from burnish.models.resolve import resolve_model
    from burnish.quality.judge import RULES, Judge

    if call.has_config:
        config = call.project.config
        return Judge(call.project.rubric_judge(model_id), config.concurrency, rubric or config.judge_rubric)
    if model_id and model_id != RULES:
        cache = os.environ.get("BURNISH_CALL_CACHE")
        prepare(model := resolve_model(model_id, cache=Path(cache) if cache else None))
        return Judge(Caller(model, Meter(Budget().max_model_calls, Budget().max_usd)), rubric=rubric)
    if not model_id:
        log.info("Judging by rules alone, which miss many wrong answers. Add --judge-model for a model's verdicts.")
    return Judge(None, rubric=rubric)
