"""Every version of the prompt, and which one is live."""

import difflib
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Protocol

from pydantic import Field

from burnish.core.errors import ConflictError, InputError, ServiceError
from burnish.core.records import Stored, now
from burnish.core.store import Store, create, load, update
from burnish.gate.record import GateSummary
from burnish.release.history import CYCLE_AUTHOR, HISTORY, Entry, History, State
from burnish.release.in_code import comparable

Listener = Callable[[Sequence[Entry]], None]
"""Is told of new entries, once they are in the history."""


class PromptVersion(Stored):
    version: int
    text: str
    author: str
    created_at: datetime = Field(default_factory=now)
    parent: int | None = None
    diff: str = ""
    gate: GateSummary | None = None
    """None for the first prompt and for a person's ungated edit."""


class Copy(Protocol):
    """A place outside the store that shows the live prompt, and where a person may edit it."""

    def require_unedited(self, registry: "Registry", incoming: str | None) -> None:
        """Raises ConflictError for a person's edit, unless its text is `incoming`. It writes nothing."""

    def publish(self, registry: "Registry") -> None:
        """Catches up with the live version, but never over a person's edit. It is safe to repeat."""


class Registry:
    """Versions never change. A change writes its version first, and then appends to the history by compare-and-swap."""

    def __init__(
        self,
        store: Store,
        copies: Sequence[Copy],
        first_prompt: Callable[[], tuple[str, int]],
        listeners: Sequence[Listener] = (),
    ) -> None:
        """`first_prompt` gives a text and its version's number. It is asked only when the store is empty."""
        self._store = store
        self.copies = copies
        self._first_prompt = first_prompt
        self._listeners = listeners

    def history(self) -> History:
        while (history := load(self._store, HISTORY, History)) is None:
            self.start(*self._first_prompt())
        return history

    def start(self, text: str, number: int = 1) -> None:
        """Gives an empty store its first prompt."""
        create(self._store, _key(number), PromptVersion(version=number, text=text, author="first prompt"))
        start = Entry(action="start", version=number, author="burnish", reason="The agent's first prompt.")
        create(self._store, HISTORY, History(entries=[start]))

    def state(self) -> State:
        return self.history().state

    def live(self) -> PromptVersion:
        return self.load(self.state().live)

    def versions(self) -> list[PromptVersion]:
        return [self.load(number) for number in _numbers(self.history())]

    def get(self, number: int) -> PromptVersion:
        if number not in (known := _numbers(self.history())):
            raise InputError(f"There is no version {number}. The versions are: {', '.join(map(str, known))}")
        return self.load(number)

    def load(self, number: int) -> PromptVersion:
        """For a number that the history gave."""
        version = load(self._store, _key(number), PromptVersion)
        if version is None:
            raise InputError(f"{self._store.locate(_key(number))}: this version's file is missing.")
        return version

    def last_written(self) -> PromptVersion:
        """The live version or, if a cycle wrote it, the one by a person that it comes from."""
        version = self.live()
        while version.parent is not None and version.author.startswith(CYCLE_AUTHOR):
            version = self.load(version.parent)
        return version

    def rejected(self, text: str) -> bool:
        """Whether this prompt, whitespace aside, was rolled back or rejected."""
        return any(self.load(number).text.split() == text.split() for number in self.state().rejected)

    def set(self, text: str, author: str, reason: str = "") -> PromptVersion:
        history = self.history()
        self.require_unedited_copies(text)
        live = self.load(history.state.live)
        number = live.version if text == live.text else self.add(text, history, author, None)
        return self._move(live.version, Entry(action="set", version=number, author=author, reason=reason))

    def rollback(self, author: str, number: int | None = None, reason: str = "") -> PromptVersion:
        """With no `number`, it undoes the newest change that users have met: a canary, or else the live version."""
        history = self.history()
        state, live = history.state, self.load(history.state.live)
        if number is None and state.candidate and state.candidate.canary:
            ending = Entry(action="reject", version=state.candidate.version, author=author, reason=reason)
            if self.append(lambda found: [ending] if found.state.candidate == state.candidate else []):
                return live
            raise ConflictError("The canary ended just now, so nothing was rolled back. See: burnish status")
        if (number := live.parent if number is None else number) is None:
            raise InputError(f"Version {live.version} is the first prompt. There is nothing to roll back to.")
        self.require_unedited_copies(self.get(number).text)
        if all(move.version != number for move in history.moves):
            raise InputError(f"Version {number} has never been live, so there is no going back to it.")
        undone, version = [], live
        while version.version > number and version.parent is not None:
            undone.append(version.version)
            version = self.load(version.parent)
        return self._move(
            live.version, Entry(action="rollback", version=number, author=author, reason=reason, undone=undone)
        )

    def reset(self, author: str, reason: str = "") -> PromptVersion:
        history = self.history()
        first = self.load(history.entries[0].version)
        self.require_unedited_copies(first.text)
        return self._move(
            history.state.live, Entry(action="reset", version=first.version, author=author, reason=reason)
        )

    def require_unedited_copies(self, incoming: str | None = None) -> None:
        """`incoming` is text that is about to go live. A copy that already holds it is not in the way."""
        for copy in self.copies:
            copy.require_unedited(self, incoming)

    def sync_copies(self) -> PromptVersion:
        """Brings every copy up to the live version, and returns that version."""
        live = self.live()
        behind = f"Version {live.version} is live, but a copy of it is not up to date."
        try:
            for copy in self.copies:
                copy.publish(self)
        except ServiceError as error:
            raise ServiceError(f"{behind} To finish, run `burnish prompt sync`. {error}") from error
        except ConflictError as error:
            raise ConflictError(f"{behind} {error}") from error
        return live

    def append(self, decide: Callable[[History], list[Entry]]) -> list[Entry]:
        """Appends what `decide` makes of the history, and asks it again if someone else got there first."""
        entries: list[Entry] = []

        def extended(found: History | None) -> History | None:
            nonlocal entries
            history = found or self.history()
            entries = decide(history)
            return History(entries=[*history.entries, *entries]) if entries else None

        update(self._store, HISTORY, History, extended)
        for listener in self._listeners if entries else ():
            listener(entries)
        return entries

    def add(self, text: str, history: History, author: str, gate: GateSummary | None) -> int:
        """Writes a child of the live version. It means nothing until the history names it."""
        parent, taken = self.load(history.state.live), _numbers(history)
        number = taken[-1]
        while True:
            number += 1
            changes = self.changes(parent, text, number)
            version = PromptVersion(
                version=number, text=text, author=author, parent=parent.version, diff=changes, gate=gate
            )
            if create(self._store, _key(number), version):
                return number
            # An earlier try may have written this version, and stopped before it reached the history.
            left = self.load(number)
            if (left.text, left.parent, left.gate) == (text, parent.version, gate) and (gate or left.author == author):
                return number

    def changes(self, old: PromptVersion, text: str, number: int) -> str:
        """The diff from one version to the text of another."""
        return diff(*comparable(self._store, old.text, text), f"version {old.version}", f"version {number}")

    def _move(self, seen_live: int, move: Entry) -> PromptVersion:
        """A person's change. It ends a candidate, which was tested against what they have now overruled."""

        def decide(history: History) -> list[Entry]:
            state = history.state
            # Losing the race to a duplicate of this same change is no conflict.
            if state.live not in (seen_live, move.version):
                raise ConflictError("Someone else changed the live prompt just now, so this change was not made.")
            entries = [] if state.live == move.version else [move]
            if state.candidate:
                reason = f"`prompt {move.action}` chose version {move.version}."
                entries.insert(
                    0, Entry(action="void", version=state.candidate.version, author=move.author, reason=reason)
                )
            return entries

        self.append(decide)
        return self.sync_copies()


def _numbers(history: History) -> list[int]:
    return sorted({entry.version for entry in history.entries})


def _key(number: int) -> str:
    return f"prompts/versions/{number:06}.json"


def diff(old: str, new: str, old_name: str, new_name: str) -> str:
    return "\n".join(difflib.unified_diff(old.splitlines(), new.splitlines(), old_name, new_name, lineterm=""))
