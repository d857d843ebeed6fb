"""Where pages go."""

from pathlib import Path

from burnish.core.errors import BurnishError, InputError, describe
from burnish.core.files import write_atomically
from burnish.core.outputs import Output
from burnish.core.progress import log
from burnish.core.records import now
from burnish.core.store import make_untracked_folder
from burnish.release.waiting import PAGE, page_folder
from burnish.reports.candidate import evidence_of
from burnish.reports.pages import gathering, history
from burnish.reports.pages.content import RunContent
from burnish.reports.pages.history_links import links, published_folder
from burnish.reports.pages.rendering import render
from burnish.wiring.project import Project
from burnish.wiring.stores import is_remote

CONTENT = "page.json"
STORED_HISTORY = "prompts/history.html"
_LOCAL_HISTORY = "reports/history.html"
_REPORT_PAGE = Output("report page", r"<!doctype html>.*<title>[^<]*: Evaluated · Burnish</title>")
_HISTORY_PAGE = Output("history page", r"<!doctype html>.*<title>[^<]*: History · Burnish</title>")


def run_page(content: RunContent) -> bytes:
    return render("run.html", run=content)


def page_files(content: RunContent) -> dict[str, bytes]:
    """A page's files by name, in the order in which to write them."""
    return {CONTENT: content.to_bytes(), PAGE: run_page(content)}


def write_run_page(folder: Path, content: RunContent) -> Path:
    for name, data in page_files(content).items():
        write_atomically(folder / name, data)
    return folder / PAGE


def write_gate_page(project: Project, folder: Path, content: RunContent) -> Path:
    page = write_run_page(folder, content)
    if content.candidate_version:
        _link_from_history(project, content.candidate_version, content)
    return page


def require_report_page(path: Path) -> None:
    """Raises unless a report's page can be written there. Call it before any model is called."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: the page's name must end in .html, so that it cannot replace a log.")
    _REPORT_PAGE.require_writable(path)


def write_report_page(path: Path, content: RunContent) -> None:
    _REPORT_PAGE.write(path, run_page(content))


def write_history_page(project: Project, path: Path | None = None) -> Path:
    if path is None:
        path = project.folder / _LOCAL_HISTORY
        make_untracked_folder(path.parent)
    _HISTORY_PAGE.write(path, _history_page(project, path))
    return path


def _store_history_page(project: Project) -> None:
    """Writes the store's history page. A lost race is harmless, since the other writer's page is as new."""
    seen = project.store.read(STORED_HISTORY)
    project.store.swap(STORED_HISTORY, seen, _history_page(project, None))


def _history_page(project: Project, path: Path | None) -> bytes:
    """Draws the history page for `path`, or for the store if there is no `path`."""
    content, place = history.of_project(project), str(path or project.store.locate(STORED_HISTORY))
    return render("history.html", content=content, links=links(project, content, place, in_store=not path), at=now())


def _store_page(project: Project, folder: str, content: RunContent) -> None:
    for name, data in page_files(content).items():
        key = f"{folder}/{name}"
        project.store.swap(key, project.store.read(key), data)


def _link_from_history(project: Project, version: int, content: RunContent) -> None:
    """The history was drawn when the version was made, before this page existed. The store's may need a copy."""
    try:
        if is_remote(project.config.store) or project.store.read(STORED_HISTORY) is not None:
            _store_page(project, published_folder(version), content)
    except (BurnishError, OSError) as error:
        log.warning("The store has no copy of this run's page: %s", describe(error))
    redraw_history(project)


def redraw_history(project: Project) -> None:
    """Draws the history page again. A failure is only logged, because what the page shows has already happened."""
    try:
        if not project.deployed:
            write_history_page(project)
        if project.deployed or project.store.read(STORED_HISTORY) is not None:
            _store_history_page(project)
    except (BurnishError, OSError) as error:
        log.warning("The history page is out of date: %s", describe(error))


def redraw_after_change(project: Project) -> None:
    """Redraws the page of a candidate that waits for a person, and the history page."""
    try:
        waiting = project.registry.state().candidate
        if waiting and not waiting.canary:
            notes = evidence_of(project.registry.load(waiting.version), project.registry, project.store).canary
            content = gathering.of_waiting(project, notes or [waiting.reason])
            if content:
                _store_page(project, page_folder(waiting.version), content)
    except (BurnishError, OSError) as error:
        log.warning("The candidate's page was not drawn: %s", describe(error))
    redraw_history(project)
