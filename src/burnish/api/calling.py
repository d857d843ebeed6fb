"""From a plain call's arguments to what the stages take."""

import asyncio
import os
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

if TYPE_CHECKING:
    from burnish.wiring.project import Project

ConfigSource: TypeAlias = "str | Path | Project"
Sources: TypeAlias = str | Path | Sequence[str | Path]
Result = TypeVar("Result")


def open_project(config: ConfigSource) -> "Project":
    from burnish.wiring.project import Project

    return config if isinstance(config, Project) else Project.open(Path(config), _redraw_history)


def _redraw_history(project: "Project") -> None:
    # Slow to import, and most commands change nothing.
    from burnish.reports.pages.writing import redraw_history

    redraw_history(project)


def source_names(sources: Sources) -> list[str]:
    return [os.fspath(each) for each in ([sources] if isinstance(sources, str | Path) else sources)]


def wait_for(work: Coroutine[Any, Any, Result]) -> Result:
    """Also where an event loop is already running, as in a notebook."""
    if not _in_event_loop():
        return asyncio.run(work)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(copy_context().run, asyncio.run, work).result()


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
