"""Every version of the prompt, and which one is live."""

import difflib
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Protocol

from pydantic import Field

from burnish.core.candidate import describes_tools
from burnish.core.errors import ConflictError, DamagedRecord, InputError, ServiceError
from burnish.core.progress import log
from burnish.core.records import Stored, now
from burnish.core.store import Store, create, damaged, go_on_without, keep_copy, load, update
from burnish.gate.record import GateSummary
from burnish.release.history import (
    CYCLE_AUTHOR,
    HISTORY,
    STARTING,
    VERSIONS,
    Entry,
    History,
    State,
    stored_history,
    stored_numbers,
)
from burnish.release.in_code import comparable
from burnish.release.recovery import rebuilt

Listener = Callable[[Sequence[Entry]], None]
"""A function that is called with new entries, once they are in the history."""
_RESTORED = "Someone else restored the history just now, so this change was not made."


class PromptVersion(Stored):
    remedy = (
        "Restore it from a backup, or choose another prompt with `burnish prompt rollback --version N` or `set FILE`."
    )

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

    def make_way(self, registry: "Registry", incoming: PromptVersion) -> None:
        """Saves the copy's text and lets `incoming` replace it. Used when damage hides whether that text is an edit."""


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
        self.store = store
        self.copies = copies
        self._first_prompt = first_prompt
        self._listeners = listeners

    def history(self) -> History:
        while (history := stored_history(self.store)) is None:
            self.start(*self._first_prompt())
        return history

    def surviving_history(self) -> History | None:
        """None if it is lost."""
        try:
            return self.history()
        except DamagedRecord as error:
            go_on_without(self.store, error, "The history is lost.")
            return None

    def start(self, text: str, number: int = 1) -> None:
        """Gives an empty store its first prompt."""
        create(self.store, STARTING, Stored())
        self._create(PromptVersion(version=number, text=text, author="first prompt"))
        start = Entry(action="start", version=number, author="burnish", reason="The agent's first prompt.")
        create(self.store, HISTORY, History(entries=[start]))
        self.store.delete(STARTING)

    def _create(self, version: PromptVersion) -> bool:
        # The mark is a separate file, so that an older Burnish can still read the version.
        if describes_tools(version.text):
            create(self.store, _tool_sections(version.version), Stored())
        return create(self.store, _key(version.version), version)

    def predates_tool_sections(self, version: PromptVersion) -> bool:
        """Whether it has a line like a tool's marker that was plain text when it was written."""
        return describes_tools(version.text) and self.store.read(_tool_sections(version.version)) is None

    def require_plain_meaning(self) -> None:
        """Raises if the live version predates tool sections, since it would be tested differently than it is served."""
        if self.predates_tool_sections(live := self.live()):
            raise InputError(
                f"Version {live.version} has a line `=== tool: NAME ===`, which was plain text when it was written and "
                "now starts a tool's description. Run `burnish prompt show > FILE`, reword the line unless you mean "
                "that, and run `burnish prompt set FILE`."
            )

    def state(self) -> State:
        return self.history().state

    def live(self) -> PromptVersion:
        return self.load(self.state().live)

    def versions(self) -> list[PromptVersion]:
        """The versions that can be read."""
        return [version for number in self._known() if (version := self.readable(number))]

    def get(self, number: int) -> PromptVersion:
        if number not in (known := self._known()):
            raise InputError(f"There is no version {number}. The versions are: {', '.join(map(str, known))}")
        return self.load(number)

    def _known(self) -> list[int]:
        history = self.surviving_history()
        return _numbers(history) if history else stored_numbers(self.store)

    def load(self, number: int) -> PromptVersion:
        """Loads a version that the history names, so a missing one is damage and not bad input."""
        version = load(self.store, _key(number), PromptVersion)
        if version is None or version.version != number:
            raise damaged(self.store, _key(number), PromptVersion, "it holds another version" if version else "")
        return version

    def readable(self, number: int) -> PromptVersion | None:
        """As `load`, for a version that the work can do without."""
        try:
            return self.load(number)
        except DamagedRecord as error:
            go_on_without(self.store, error)
            return None

    def last_written(self) -> PromptVersion:
        """The live version or, if a cycle wrote it, the one by a person that it comes from."""
        return self.load(self._last_written(self.history()))

    def _last_written(self, history: History) -> int:
        by_people = (number for number, author in self._lineage(history) if not author.startswith(CYCLE_AUTHOR))
        return next(by_people, history.entries[0].version)

    def rejected(self, text: str) -> bool:
        """Whether this prompt, whitespace aside, was rolled back or rejected."""
        versions = map(self.readable, self.state().rejected)
        return any(version and version.text.split() == text.split() for version in versions)

    def unreadable_rejected(self) -> list[int]:
        """The rejected versions that cannot be read. Any candidate might repeat one, until a person gives them up."""
        lost = (number for number in sorted(self.state().rejected) if not self.readable(number))
        return [number for number in lost if self.store.read(_given_up(number)) is None]

    def give_up_rejected(self) -> list[str]:
        """Stops guarding against the unreadable rejected versions. Returns a warning for each."""
        numbers = self.unreadable_rejected()
        for number in numbers:
            create(self.store, _given_up(number), Stored())
        return [f"Version {number} was turned down and cannot be read, so it may come back." for number in numbers]

    def set(self, text: str, author: str, reason: str = "") -> PromptVersion:
        if not (history := self.surviving_history()):
            chosen = self._version_with(text, author)
            return self._recover(chosen, Entry(action="set", version=chosen.version, author=author, reason=reason))
        self._require_way(history, text)
        number, live = history.state.live, self.readable(history.state.live)
        # Setting the same text makes a new version only if the person's last one, which is the standard, is lost.
        is_same = live and text == live.text and not self.predates_tool_sections(live)
        if not (is_same and self.readable(self._last_written(history))):
            number = self.add(text, history, author, None)
        return self._move(history.state.live, Entry(action="set", version=number, author=author, reason=reason))

    def _version_with(self, text: str, author: str) -> PromptVersion:
        """The newest version that has this text, or else a new one with no parent."""
        while not (same := [version for version in self.versions() if version.text == text]):
            number = max(stored_numbers(self.store), default=0) + 1
            self._create(PromptVersion(version=number, text=text, author=author))
        return same[-1]

    def rollback(self, author: str, number: int | None = None, reason: str = "") -> PromptVersion:
        """With no `number`, it undoes the newest change that users have met: a canary, or else the live version."""
        if number is not None and not self.surviving_history():
            move = Entry(action="rollback", version=number, author=author, reason=reason)
            return self._recover(self.get(number), move)
        history = self.history()
        state = history.state
        if number is None and state.candidate and state.candidate.canary:
            ending = Entry(action="reject", version=state.candidate.version, author=author, reason=reason)
            if not self.append(lambda found: [ending] if found.state.candidate == state.candidate else []):
                raise ConflictError("The canary ended just now, so nothing was rolled back. See: burnish status")
            try:
                return self.load(state.live)
            except DamagedRecord as error:
                raise DamagedRecord(f"The canary has ended, but {error.fault}", "Roll back once more.") from error
        lineage = [each for each, _ in self._lineage(history)]
        if number is None and len(lineage) == 1:
            raise InputError(f"Version {state.live} is the first prompt. There is nothing to roll back to.")
        chosen = self.get(lineage[1] if number is None else number)
        self._require_way(history, chosen.text)
        if all(move.version != chosen.version for move in history.moves):
            raise InputError(f"Version {chosen.version} has never been live, so there is no going back to it.")
        undone = [each for each in lineage if each > chosen.version]
        return self._move(
            state.live, Entry(action="rollback", version=chosen.version, author=author, reason=reason, undone=undone)
        )

    def reset(self, author: str, reason: str = "") -> PromptVersion:
        history = self.surviving_history()
        first = self.load(history.entries[0].version if history else min(self._known(), default=1))
        move = Entry(action="reset", version=first.version, author=author, reason=reason)
        if not history:
            return self._recover(first, move)
        self._require_way(history, first.text)
        return self._move(history.state.live, move)

    def require_unedited_copies(self, incoming: str | None = None) -> None:
        """`incoming` is text that is about to go live. A copy that already holds it is not in the way."""
        for copy in self.copies:
            copy.require_unedited(self, incoming)

    def keep(self, name: str, data: bytes) -> None:
        """Saves what a copy holds, before it is replaced."""
        keep_copy(self.store, f"prompts/{name}", data)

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

        update(self.store, HISTORY, History, extended)
        for listener in self._listeners if entries else ():
            listener(entries)
        return entries

    def add(self, text: str, history: History, author: str, gate: GateSummary | None) -> int:
        """Writes a child of the live version. It means nothing until the history names it."""
        live, number = history.state.live, _numbers(history)[-1]
        parent = self.readable(live)
        while True:
            number += 1
            changes = self.changes(parent, text, number) if parent else ""
            version = PromptVersion(version=number, text=text, author=author, parent=live, diff=changes, gate=gate)
            if self._create(version):
                return number
            # An earlier try may have written this version, and stopped before it reached the history.
            left = self.readable(number)
            if left and (left.text, left.parent, left.gate) == (text, live, gate) and (gate or left.author == author):
                return number

    def changes(self, old: PromptVersion, text: str, number: int) -> str:
        """The diff from one version to the text of another."""
        return diff(*comparable(self.store, old.text, text), f"version {old.version}", f"version {number}")

    def _lineage(self, history: History) -> Iterator[tuple[int, str]]:
        """The live version and those that it comes from, each with its author."""
        number: int | None = history.state.live
        while number is not None:
            version = self.readable(number)
            parent, author = (version.parent, version.author) if version else history.origin(number)
            yield number, author
            number = parent

    def _require_way(self, history: History, incoming: str) -> None:
        if self.readable(history.state.live):
            self.require_unedited_copies(incoming)

    def _recover(self, chosen: PromptVersion, move: Entry) -> PromptVersion:
        """Replaces a lost history with one that ends in a person's choice of version."""
        seen = self.store.read(HISTORY)
        if self.surviving_history():
            raise ConflictError(_RESTORED)
        versions = self.versions()
        parents = dict.fromkeys(stored_numbers(self.store)) | {each.version: each.parent for each in versions}
        history = rebuilt(parents, (each.version for each in versions if not each.gate), move)
        for copy in self.copies:
            copy.make_way(self, chosen)
        keep_copy(self.store, HISTORY, seen)
        if not self.store.swap(HISTORY, seen, history.to_bytes()):
            raise ConflictError(_RESTORED)
        log.warning("The history was rebuilt from the versions. Burnish is paused until `burnish resume`.")
        for listener in self._listeners:
            listener(history.entries[-2:])
        return self.sync_copies()

    def _move(self, seen_live: int, move: Entry) -> PromptVersion:
        """Makes a person's change live. It voids any candidate, which was tested against the version now replaced."""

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

        for copy in () if self.readable(seen_live) else self.copies:
            copy.make_way(self, self.load(move.version))
        self.append(decide)
        return self.sync_copies()


def _numbers(history: History) -> list[int]:
    return sorted({entry.version for entry in history.entries})


def _key(number: int) -> str:
    return f"{VERSIONS}/{number:06}.json"


def _tool_sections(number: int) -> str:
    return f"{_key(number)}.tool-sections"


def _given_up(number: int) -> str:
    return f"{_key(number)}.given-up"


def diff(old: str, new: str, old_name: str, new_name: str) -> str:
    return "\n".join(difflib.unified_diff(old.splitlines(), new.splitlines(), old_name, new_name, lineterm=""))
