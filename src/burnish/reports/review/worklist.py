"""The sessions to label, in order. It keeps no verdict, so none can reach the page and sway the person."""

from collections.abc import Sequence

from burnish.core.session import Label, Session
from burnish.core.store import Store
from burnish.cycle.journal import Journal, cycle_ids
from burnish.cycle.records import Sessions
from burnish.privacy import Redactor
from burnish.scoring.combining import unreadable
from burnish.scoring.doubt import doubt
from burnish.scoring.label_file import LabelFile
from burnish.scoring.label_matching import copies
from burnish.scoring.picking import picks
from burnish.scoring.report import QualityReport
from burnish.scoring.verdict import Verdict

Judged = Sequence[tuple[Session, Verdict]]
_FORMAT = 2
"""Of a line in the labels file. In format 1, a label had only usefulness and grounding."""


def latest_judged(store: Store) -> Judged:
    for cycle_id in reversed(cycle_ids(store)):
        journal = Journal(store, cycle_id)
        report = journal.read_if_whole("quality", QualityReport)
        if report and report.verdicts and (batch := journal.read_if_whole("sessions", Sessions)):
            return list(zip(batch.sessions, report.verdicts, strict=True))
    return []


class Worklist:
    """Its positions are the pool's, and then those of the labels that earlier reviews gave to other sessions."""

    def __init__(self, judged: Judged, file: LabelFile, redactor: Redactor) -> None:
        self.file = file
        stored = [session for session in file.sessions() if session.label]
        known = list(map(redactor.session, stored))
        sessions = [session for session, _ in judged]
        # Two exports of one log, with other ratings, give a conversation twice.
        newest = copies(sessions, sessions, by_id=True)
        judged = [pair for index, pair in enumerate(judged) if newest[index] == index and _can_be_labelled(pair[0])]
        found = copies([session for session, _ in judged], known)
        saved = {id(pair[0]): stored[index] for pair, index in zip(judged, found, strict=True) if index is not None}
        # A label that someone gave in another way is a sample of its own.
        theirs = {key for key, copy in saved.items() if copy.label and not copy.label.pick}
        pool = [(session, verdict) for session, verdict in judged if id(session) not in theirs]
        self._order = picks([session for session, _ in pool], [doubt(*pair) for pair in pool])
        self._saved = {n: saved[id(session)] for n, (session, _) in enumerate(self._order) if id(session) in saved}
        self._sessions = [session for session, _ in self._order]
        for index, copy in enumerate(stored):
            if index not in found and copy.label and copy.label.pick:
                self._saved[len(self._sessions)] = copy
                self._sessions.append(known[index])
        self._labels = {position: copy.label for position, copy in self._saved.items() if copy.label}
        self.last_saved: int | None = None

    def __len__(self) -> int:
        """The size of the pool."""
        return len(self._order)

    @property
    def labelled(self) -> int:
        """How many of the pool."""
        return sum(position < len(self) for position in self._labels)

    @property
    def labels(self) -> dict[int, Label]:
        return dict(sorted(self._labels.items()))

    def session(self, position: int) -> Session:
        return self._sessions[position]

    def label_at(self, position: int) -> Label | None:
        return self._labels.get(position)

    def next_from(self, position: int) -> int | None:
        return next((each for each in range(position, len(self)) if each not in self._labels), None)

    def label(self, position: int, label: Label) -> None:
        """A correction keeps its pick, because the person chose it and no draw did."""
        old = self.label_at(position)
        stamped = {position: label.model_copy(update={"pick": old.pick})} if old else self._drawn(position, label)
        self.file.save(
            [
                self.session(each).model_copy(update={"label": given, "format": _FORMAT})
                for each, given in stamped.items()
            ],
            replacing=[self._saved[each] for each in stamped if each in self._saved],
        )
        self._labels |= stamped
        self.last_saved = position

    def _drawn(self, position: int, label: Label) -> dict[int, Label]:
        """Labels from an earlier pool that this one has drawn by now join it, as if they had been asked for again."""
        reached = self.next_from(position + 1) or len(self)
        earlier = {
            each: old for each, old in self._labels.items() if each < reached and old.pick != self._order[each][1]
        }
        return {
            each: given.model_copy(update={"pick": self._order[each][1]})
            for each, given in (earlier | {position: label}).items()
        }


def _can_be_labelled(session: Session) -> bool:
    """An erased session has no messages."""
    return not unreadable(session) and any(turn.user.strip() for turn in session.turns)
