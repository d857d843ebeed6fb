"""Where the history page's links lead. A stored path is from the day of its run, so only its end is used."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from burnish.cycle.records import CycleResult
from burnish.release.history import CYCLE_AUTHOR
from burnish.release.waiting import PAGE, bucket_link
from burnish.reports.pages.history import HistoryContent
from burnish.wiring.project import Project

_IN_THE_PROJECT = re.compile(rf"reports/run_[^/]+/(cycle_\d+/)?{PAGE}$")
_CANDIDATE = re.compile(rb'"candidate_version": (\d+|null)')


def published_folder(version: int) -> str:
    """The store's copy of the page of a `gate --publish`. Under gates/, erasure reaches it and it never expires."""
    return f"gates/version_{version}"


def links(project: Project, content: HistoryContent, place: str, in_store: bool) -> dict[str | int, str]:
    """By cycle id and by version, for a history page at `place`. The store's own page links only within the store."""
    folder = None if in_store else project.folder
    pages: dict[str | int, str | None] = {each.cycle_id: _of_cycle(project, each, folder) for each in content.cycles}
    pages |= {each.candidate_version: pages[each.cycle_id] for each in content.cycles if each.candidate_version}
    versions = (row.version for row in content.versions)
    if published := [each.version for each in versions if each.gate and not each.author.startswith(CYCLE_AUTHOR)]:
        local = _gate_pages(folder) if folder else {}
        pages |= {number: _of_published(project, number, local) for number in published}
    return {name: link for name, page in pages.items() if page and (link := _link(page, place))}


def _of_cycle(project: Project, cycle: CycleResult, folder: Path | None) -> str | None:
    page = (cycle.page or "").replace("\\", "/")
    if page.endswith(key := f"cycles/{cycle.cycle_id}/{PAGE}"):
        return project.store.locate(key)
    found = _IN_THE_PROJECT.search(page)
    return str(folder / found[0]) if folder and found else None


def _of_published(project: Project, version: int, local: Mapping[int, str]) -> str | None:
    folder = published_folder(version)
    return local.get(version) or (project.store.locate(f"{folder}/{PAGE}") if project.store.names(folder) else None)


def _gate_pages(folder: Path) -> dict[int, str]:
    """By the version that each run made. A run's record can be megabytes, so it is searched and not parsed."""
    runs = sorted(record.parent for record in folder.glob("reports/run_*/page.json"))
    found = ((run, _CANDIDATE.search((run / "page.json").read_bytes())) for run in runs if (run / "gate.json").exists())
    return {int(made[1]): str(run / PAGE) for run, made in found if made and made[1].isdigit()}


def _link(page: str, place: str) -> str | None:
    """Relative, so that it survives a move. A bucket's pages are served through a redirect, where that would break."""
    if (address := bucket_link(page)) or not Path(page).exists():
        return address
    try:
        return quote(os.fsencode(Path(os.path.relpath(Path(page).resolve(), Path(place).resolve().parent)).as_posix()))
    except ValueError:
        # On Windows, they are on two drives.
        return Path(page).resolve().as_uri()
