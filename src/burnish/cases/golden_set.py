"""The golden set: the cases in a person's file, and those added since, as numbered versions."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime

from pydantic import Field

from burnish.cases.case import Case, redacted
from burnish.cases.clustering import Embedder
from burnish.cases.guards import newest_guards
from burnish.cases.merging import merge
from burnish.cases.pruning import prune
from burnish.core.errors import DamagedRecord, InputError
from burnish.core.progress import log
from burnish.core.records import Stored, StoredV2, digest, is_empty, now
from burnish.core.store import Store, create, damaged, load, load_if_whole, update
from burnish.privacy import Redactor

FOLDER = "golden"
_NEWEST = f"{FOLDER}/.newest.json"
_TAUGHT = ("reference", "former_reference", "recorded_calls", "stale")


class _Newest(Stored):
    """The newest version's number. It lets Burnish tell a deleted version from one that was never written."""

    version: int


class GoldenVersion(StoredV2):
    remedy = "Restore it from a backup, or run `burnish recover` to go back to the last version that can be read."

    version: int = 0
    created_at: datetime = Field(default_factory=now)
    reason: str = ""
    cases: list[Case] = Field(default_factory=list)
    revised: dict[str, Case] = Field(default_factory=dict)
    """Revisions of the file's stale cases, by a hash of the case as written. Editing a case drops its revision."""
    guards: list[Case] = Field(default_factory=list, exclude_if=is_empty)


class GoldenSet:
    """Reads and changes the golden set. The person's file is never written, so their edits apply at once."""

    def __init__(self, store: Store, starting_cases: Sequence[Case]) -> None:
        self._store = store
        self._starting = list(starting_cases)

    def latest(self) -> GoldenVersion:
        return self._load(self._newest())

    def restore(self) -> list[str]:
        """Makes the last readable version the newest. Returns a message for each version that is lost."""
        number = newest = self._newest()
        losses = []
        while True:
            try:
                whole = self._load(number)
                break
            except DamagedRecord as error:
                losses.append(f"{error.fault} Its changes to the golden set are lost.")
                number -= 1
        if losses:
            self._add(whole, newest + 1, f"restored from version {number}")
        return losses

    def cases(self) -> list[Case]:
        return self._cases_of(self.latest())

    def add(self, cases: Sequence[Case], reason: str, guards: Sequence[Case] = ()) -> list[Case]:
        """Stores the cases that are not repeats, and returns them redacted."""
        redactor = Redactor.of(self._store)
        clean = [redacted(case, redactor) for case in cases]
        # The file's cases are compared in redacted form too, or one with a private value could be added again.
        written = [*self._starting, *(redacted(case, redactor) for case in self._starting)]

        def edit(old: GoldenVersion) -> dict[str, object]:
            # Format 1 did not redact names, so its cases are compared in redacted form too.
            named = [again for case in old.cases if not case.cycle_id and (again := redacted(case, redactor)) != case]
            guarding = newest_guards(old.guards, [redacted(case, redactor) for case in guards])
            return {"cases": merge(old.cases, clean, [*written, *named]), "guards": guarding}

        before, after = self._change(edit, reason)
        known = {case.id: case for case in before.cases}
        return [case for case in after.cases if known.get(case.id) != case]

    def update(self, cases: Sequence[Case], reason: str) -> None:
        """Stores the changes that `revise` makes. A case that has left the set stays out."""
        redactor = Redactor.of(self._store)
        updates = [redacted(case, redactor).model_copy(update={"id": case.id}) for case in cases]
        # A case of the person's file may have another id once it is redacted.
        written_ids = {redacted(case, redactor).id: case.id for case in self._starting}
        updates = [case.model_copy(update={"id": written_ids.get(case.id, case.id)}) for case in updates]

        def edit(old: GoldenVersion) -> dict[str, object]:
            current = revise([_as_revised(case, old) for case in self._starting], updates)
            clean = zip(self._starting, (redacted(case, redactor) for case in current), strict=True)
            return {
                "cases": revise(old.cases, updates),
                "guards": revise(old.guards, updates),
                "revised": {
                    _as_written(written): case for written, case in clean if case != redacted(written, redactor)
                },
            }

        self._change(edit, reason)

    def remove(self, ids: Sequence[str]) -> None:
        latest = self.latest()
        stored = {case.id for case in (*latest.cases, *latest.guards)}
        for case_id in ids:
            if any(case.id == case_id for case in self._starting):
                raise InputError(f"The case {case_id!r} is in the file at eval_cases_path. Remove it there.")
            if case_id not in stored:
                raise InputError(f"The golden set has no case {case_id!r}. See: burnish golden list")

        def edit(old: GoldenVersion) -> dict[str, object]:
            return {name: [case for case in getattr(old, name) if case.id not in ids] for name in ("cases", "guards")}

        self._change(edit, "removed by a person")

    def prune(self, cap: int, embedder: Embedder) -> list[Case]:
        """Returns the cases that it dropped. Pinned cases and those in the person's file always stay."""
        written = {case.id for case in self._starting}

        def edit(old: GoldenVersion) -> dict[str, object]:
            cases = self._cases_of(old)
            # A held-out case's development twin must stay. It tells the gate that the optimizer has seen the case.
            held_out = {case.family for case in cases if case.role == "holdout"}
            twins = {case.family: case.id for case in cases if case.role == "dev"}
            kept = prune(cases, cap, embedder, keep=written | {twins[family] for family in held_out & twins.keys()})
            return {"cases": [case for case in kept if case.id not in written]}

        before, after = self._change(edit, "pruned")
        kept = {case.id for case in self._cases_of(after)}
        return [case for case in self._cases_of(before) if case.id not in kept]

    def reset(self) -> None:
        for loss in self.restore():
            log.warning("%s", loss)
        self._change(lambda _: {"cases": [], "revised": {}, "guards": []}, "reset to the starting cases")

    def _cases_of(self, version: GoldenVersion) -> list[Case]:
        return [*(_as_revised(case, version) for case in self._starting), *merge([], version.cases, self._starting)]

    def _change(
        self, edit: Callable[[GoldenVersion], dict[str, object]], reason: str
    ) -> tuple[GoldenVersion, GoldenVersion]:
        while True:
            latest = self.latest()
            edited = latest.model_copy(update=edit(latest))
            if edited == latest or self._add(edited, latest.version + 1, reason):
                return latest, edited

    def _add(self, content: GoldenVersion, number: int, reason: str) -> bool:
        """Writes version `number`. Returns False if another writer created it first, so the caller starts again."""

        def raised(old: _Newest | None) -> _Newest:
            return _Newest(version=max(number, old.version if old else 0))

        version = content.model_copy(update={"version": number, "created_at": now(), "reason": reason})
        if is_first := create(self._store, _key(number), version):
            update(self._store, _NEWEST, _Newest, raised, mend=True)
        return is_first

    def _newest(self) -> int:
        noted = load_if_whole(self._store, _NEWEST, _Newest)
        names = (re.fullmatch(r"([0-9]+)\.json", name) for name in self._store.names(FOLDER))
        return max([noted.version if noted else 0, *(int(name[1]) for name in names if name)])

    def _load(self, number: int) -> GoldenVersion:
        version = load(self._store, _key(number), GoldenVersion) if number else GoldenVersion()
        if version is None or version.version != number:
            raise damaged(self._store, _key(number), GoldenVersion, "it holds another version" if version else "")
        return version


def _key(number: int) -> str:
    return f"{FOLDER}/{number:08}.json"


def revise(cases: Sequence[Case], updates: Sequence[Case]) -> list[Case]:
    """`cases`, with the references, recordings, staleness and outcomes of the `updates` that have their ids."""
    by_id = {update.id: update for update in updates}
    return [_with_lesson(case, by_id.get(case.id, case)) for case in cases]


def _as_written(case: Case) -> str:
    """A hash of the case as the file has it. Fields that format 2 added are left out, so older revisions match."""
    history = [turn.model_copy(update={"state": {}}) for turn in case.history]
    return digest(case.model_copy(update={"conversation": None, "history": history}))


def _as_revised(case: Case, version: GoldenVersion) -> Case:
    return _with_lesson(case, version.revised.get(_as_written(case), case)) if version.revised else case


def _with_lesson(case: Case, source: Case) -> Case:
    changes = {name: getattr(source, name) for name in _TAUGHT}
    if case.cycle_id and case.logged and source.logged and case.logged.is_step_of(source.logged):
        changes["logged"] = source.logged
    return case.model_copy(update=changes)
