"""Converts the Python API's arguments to what the stages take."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from burnish.core.defaults import MOVE_MARGIN
from burnish.core.errors import InputError

if TYPE_CHECKING:
    from burnish.wiring.project import Project

ConfigSource: TypeAlias = "str | Path | Project"
Sources: TypeAlias = str | Path | Sequence[str | Path]


def open_project(config: ConfigSource) -> "Project":
    from burnish.wiring.project import Project

    return config if isinstance(config, Project) else Project.open(Path(config), _redraw_after_change)


def _redraw_after_change(project: "Project") -> None:
    # Slow to import, and most commands change nothing.
    from burnish.reports.pages.writing import redraw_after_change

    redraw_after_change(project)


def margin_of(model: str | None, margin: float | None) -> float:
    if model is not None and not model.strip():
        raise InputError("--model needs a model's name.")
    if margin is not None and not model:
        raise InputError("--margin is for a move to another model. Give --model too.")
    return MOVE_MARGIN if margin is None else margin


def source_names(sources: Sources) -> list[str]:
    return [os.fspath(each) for each in ([sources] if isinstance(sources, str | Path) else sources)]
