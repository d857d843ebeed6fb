"""`burnish judge`."""

from pathlib import Path
from typing import Annotated

import typer

from burnish.cli.common import Call, command
from burnish.core.errors import InputError

app = typer.Typer(no_args_is_help=True, help="Find out how far to trust the judge.")

JudgeModel = Annotated[str | None, typer.Option(help="A model, `rules` or `none`.")]
Rubric = Annotated[str | None, typer.Option(metavar="TEXT", help="What else a good answer must do, in your words.")]


@app.command()
@command
def calibrate(
    call: Call,
    file: Annotated[Path | None, typer.Argument(help="Labelled sessions. By default, those from `review`.")] = None,
    judge_model: JudgeModel = None,
    rubric: Rubric = None,
) -> None:
    """Measure the judge's agreement with people's labels."""
    import asyncio

    from burnish.api.judging import choose_panel, read_labelled
    from burnish.reports.quality import calibration_text
    from burnish.scoring import calibration
    from burnish.scoring.label_file import existing_labels

    project = call.optional_project
    file = file or (existing_labels(project.config, project.folder) if project else existing_labels(None, Path()))
    if not file:
        raise InputError("There are no labels yet. Name a file of them, or label sessions with: burnish review")
    sessions, left_out = read_labelled(project, file)
    result = asyncio.run(calibration.calibrate(choose_panel(project, judge_model, rubric), sessions))
    call.show(result.model_dump(mode="json") | left_out, calibration_text(result))
