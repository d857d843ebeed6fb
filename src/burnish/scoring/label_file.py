"""The file of labelled sessions that `burnish review` adds to. A person's own lines in it stay as they are."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from burnish.core.config import Config
from burnish.core.errors import InputError
from burnish.core.files import read_text, write_atomically
from burnish.core.progress import log
from burnish.core.records import parse
from burnish.core.session import Session
from burnish.core.store import make_untracked_folder
from burnish.logs.sources import read_sessions
from burnish.scoring.label_matching import copies

_DEFAULT = Path(".burnish") / "labels.jsonl"


def default_labels(folder: Path) -> Path:
    return folder / _DEFAULT


def labels_path(config: Config | None, folder: Path) -> Path:
    return config.labels_path if config and config.labels_path else default_labels(folder)


def existing_labels(config: Config | None, folder: Path) -> Path | None:
    """The config's file, or else the one that `burnish review` wrote, if it did."""
    path = labels_path(config, folder)
    return path if (config and config.labels_path) or path.exists() else None


@dataclass(frozen=True)
class LabelFile:
    path: Path

    def sessions(self) -> list[Session]:
        return [session for _, session in self._lines()]

    def require_no_log(self, sources: Sequence[str]) -> None:
        """Labels that were added to a log would be read as more traffic."""
        labels = [session.label for session in self.sessions()]
        is_source = self.path.resolve() in {Path(source).resolve() for source in sources}
        if not all(labels) and (is_source or not any(labels)):
            raise InputError(f"{self.path} is a log: it has sessions with no label. Give --labels another file.")

    def save(self, sessions: Sequence[Session], replacing: Sequence[Session] = ()) -> None:
        """Each takes the place of the label that an earlier review gave to the same conversation."""
        ids = {session.session_id for session in sessions}

        def is_outdated(old: Session) -> bool:
            is_again = old.session_id in ids and copies([old], sessions, by_id=True) != [None]
            return bool(old.label and old.label.pick) and (is_again or old in replacing)

        self._rewrite(is_outdated, [session.model_dump_json(ensure_ascii=True) for session in sessions])

    def remove(self, unwanted: Callable[[Session], bool]) -> int:
        count = sum(unwanted(session) for _, session in self._lines())
        if count:
            self._rewrite(unwanted, [])
        return count

    def _rewrite(self, unwanted: Callable[[Session], bool], added: list[str]) -> None:
        if self.path.parent.name == _DEFAULT.parent.name:
            make_untracked_folder(self.path.parent)
        with FileLock(self.path.with_name(f".{self.path.name}.lock")):
            if lines := [*(line for line, session in self._lines() if not unwanted(session)), *added]:
                write_atomically(self.path, "".join(f"{line}\n" for line in lines).encode())
            else:
                self.path.unlink(missing_ok=True)

    def _lines(self) -> list[tuple[str, Session]]:
        if self.is_empty:
            return []
        lines = enumerate(read_text(self.path).split("\n"), 1)
        return [(line, self._session(line, number)) for number, line in lines if line.strip()]

    @property
    def is_empty(self) -> bool:
        if not self.path.is_file():
            return not self.path.exists()
        with self.path.open(encoding="utf-8-sig", errors="replace") as file:
            return not any(line.strip() for line in file)

    def _session(self, line: str, number: int) -> Session:
        place = f"{self.path}, line {number}"
        try:
            return parse(Session, json.loads(line), place)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{place}: not valid JSON. Labels are added to a file of one session a line.") from error


def read_labels(path: Path) -> list[Session]:
    """The sessions that have a label, from a log of any format. `burnish review` may not have written it yet."""
    if LabelFile(path).is_empty:
        log.info("There are no labels in %s yet.", path)
        return []
    return [session for session in read_sessions([str(path)]).sessions if session.label]
