"""Erasing one user from everything that Burnish keeps."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from burnish.cases.golden_set import FOLDER as GOLDEN
from burnish.cloud.unattended import troubles
from burnish.core.errors import ConflictError, InputError
from burnish.core.records import Record
from burnish.core.store import FolderStore, Store, load_if_whole
from burnish.cycle.checkpoint import Progress
from burnish.privacy.footprint import Footprint
from burnish.release.waiting import PAGE
from burnish.reports.pages.content import RunContent
from burnish.reports.pages.writing import CONTENT, run_page
from burnish.scoring.label_file import LabelFile, default_labels, labels_path
from burnish.wiring.project import Project
from burnish.wiring.stores import is_remote

_RECORD_FOLDERS = (GOLDEN, "cycles", "gates", "verdicts", "canaries")
_TEXT_SUFFIXES = (".json", ".txt", ".log", ".md")


class Erasure(Record):
    cases: int = 0
    sessions: int = 0
    labels: int = 0
    files_rewritten: int = 0
    cached_replies_deleted: int = 0
    earlier_copies_deleted: int = 0
    not_reached: list[str]


@dataclass(frozen=True)
class _File:
    store: Store
    key: str

    def load(self) -> tuple[bytes, Any]:
        """The file's bytes, and its parsed JSON or else its text."""
        data = self.store.read(self.key) or b""
        text = data.decode(errors="surrogateescape")
        try:
            return data, json.loads(text) if self.key.endswith(".json") else text
        except ValueError:
            return data, text


def erase_user(project: Project, user_id: str) -> Erasure:
    """Safe to run again, also after an interruption. No cycle may be running: it would write the user back."""
    if not (pseudonym := project.redactor.user(user_id.strip())):
        raise InputError("--user needs a user id, as the log has it.")
    files = list(_record_files(project))
    labels, unread_labels = _remove_labels(project, {user_id, pseudonym})
    footprint = Footprint({user_id, pseudonym})
    naming = set()
    for file in files:
        data, content = file.load()
        footprint.learn_ids(content)
        if pseudonym.encode() in data:
            naming.add(file)
    footprint.learn_texts(file.load()[1] for file in files)

    rewritten = replies = 0
    if footprint.session_ids or footprint.case_ids:
        replies = _empty_reply_cache(project)
        # A page escapes and cuts its text, so it is drawn again from its erased content rather than edited.
        for page in _record_files(project, (".html",)):
            page.store.delete(page.key)
        # The files that name the user go last, so that a second run can still tell what is theirs.
        last = [*_progress_files(project.store), *sorted(files, key=naming.__contains__)]
        rewritten = sum(_rewrite(file, footprint) for file in last)
    rewritten += sum(_draw_missing_page(file) for file in files if file.key.endswith(f"/{CONTENT}"))
    troubles.clear_all(project.store)
    copies = sum(project.store.drop_history(folder) for folder in _RECORD_FOLDERS)
    return Erasure(
        cases=len(footprint.case_ids),
        sessions=len(footprint.session_ids),
        labels=labels,
        files_rewritten=rewritten,
        cached_replies_deleted=replies,
        earlier_copies_deleted=copies + _reports(project).drop_history(""),
        not_reached=[*_not_reached(project, footprint, {user_id, pseudonym}), *unread_labels],
    )


def _reports(project: Project) -> Store:
    return FolderStore(project.folder / "reports")


def _record_files(project: Project, suffixes: tuple[str, ...] = _TEXT_SUFFIXES) -> Iterator[_File]:
    reports = _reports(project)
    runs = [name for name in reports.names("") if name.startswith("run_")]
    for store, folders in ((project.store, _RECORD_FOLDERS), (reports, runs)):
        keys = (key for folder in folders for key in store.keys(folder))
        yield from (_File(store, key) for key in keys if key.endswith(suffixes) and not _is_progress(key))


def _progress_files(store: Store) -> list[_File]:
    return [_File(store, key) for folder in ("cycles", "canaries") for key in store.keys(folder) if _is_progress(key)]


def _is_progress(key: str) -> bool:
    return "/progress/" in key


def _rewrite(file: _File, footprint: Footprint) -> bool:
    data, content = file.load()
    if _is_progress(file.key):
        # Saved replies are filed by a hash, which names no user. The file's name keeps what the cycle has spent.
        erased = Progress(results={}).to_bytes()
    elif isinstance(content, str):
        erased = footprint.without_quotes(content).encode(errors="surrogateescape")
    elif (rest := footprint.without_user(content, drops_cases=file.key.startswith(f"{GOLDEN}/"))) != content:
        erased = _as_json(rest) + b"\n"
    else:
        return False
    if erased != data and not file.store.swap(file.key, data, erased):
        raise ConflictError(f"{file.store.locate(file.key)} changed meanwhile. Run the command again.")
    return erased != data


def _as_json(value: Any) -> bytes:
    try:
        return to_json(value, indent=1)
    except PydanticSerializationError:
        # This is much slower, but it keeps the bytes of a damaged file that are not UTF-8.
        return json.dumps(value, indent=1, ensure_ascii=False).encode(errors="surrogateescape")


def _remove_labels(project: Project, user_ids: set[str]) -> tuple[int, list[str]]:
    """How many labelled sessions were removed, and the files that could not be read."""
    removed, unread = 0, []
    for path in {default_labels(project.folder), labels_path(project.config, project.folder)}:
        try:
            removed += LabelFile(path).remove(lambda session: session.user_id in user_ids)
        except InputError as error:
            unread.append(f"The labels. {error}")
    return removed, unread


def _draw_missing_page(content: _File) -> bool:
    store, key = content.store, content.key.removesuffix(CONTENT) + PAGE
    if store.read(key) is not None or not (run := load_if_whole(store, content.key, RunContent)):
        return False
    return store.swap(key, None, run_page(run))


def _empty_reply_cache(project: Project) -> int:
    """Deletes every cached reply. They are filed by hash, so one user's cannot be told from the rest."""
    folders = [project.local_folder / "model_cache", *map(Path, filter(None, [os.environ.get("BURNISH_CALL_CACHE")]))]
    replies = {path.resolve() for folder in folders for path in folder.glob(f"*{'[0-9a-f]' * 64}.json*")}
    for path in replies:
        path.unlink()
    return len(replies)


def _not_reached(project: Project, footprint: Footprint, user_ids: set[str]) -> Iterator[str]:
    yield "The logs that the sessions came from. A cycle that reads them again will mine this user again."
    yield "Exports, backups, other machines' reports, and what a hosted model's provider keeps."
    yield "Files that you named with `report --html` or `--labels`."
    if is_remote(project.config.store):
        yield "Deleted objects, for as long as the bucket's soft delete policy keeps them."
        yield "The verdicts table in BigQuery, which has this user's pseudonym and session ids, and Vertex AI datasets."
    if any(case.user in user_ids for case in project.golden.cases()):
        yield f"Cases in {project.config.eval_cases_path}. Remove them there."
    # Prompt versions are reported and not edited, because they record what was served and may still be live.
    for key in project.store.keys("prompts"):
        content = _File(project.store, key).load()[1]
        if footprint.without_user(content, drops_cases=False) != content:
            yield f"{project.store.locate(key)}, which has text from this user's sessions."
