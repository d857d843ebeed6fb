"""The copy of the live prompt in the Vertex AI Prompt Registry.

The store's history says what should be there. Each move of the live pointer gets a Vertex version with a name of its
own, so a retry can tell whether an earlier try got through.

Two gaps remain. A write that takes longer than its claim to appear can be made twice. And if a publish dies before it
makes its version, and a person then restores the previous text, the retry overwrites that text.
"""

import re
import time
from dataclasses import dataclass
from datetime import datetime

from pydantic import Field

from burnish.cloud.vertex_client import VertexRefusal
from burnish.cloud.vertex_datasets import Datasets, Head
from burnish.core.errors import ConflictError, InputError, ServiceError
from burnish.core.progress import log
from burnish.core.records import Stored, digest, is_empty, now
from burnish.core.store import Store, decode_if_whole, keep_copy, update
from burnish.release.history import Entry
from burnish.release.registry import PromptVersion, Registry

CLAIM_SECONDS: float = 120
"""How long a write is claimed. It outlasts the client's wait (20 s, then 90 s), so no running write is repeated."""
_STATE = "prompts/vertex.json"
_MAX_WRITES = 4


class Publication(Stored):
    location: str
    prompt_id: str | None = None
    moves: int = 0
    """How many of the history's moves the prompt is known to have caught up with."""
    claimed_at: datetime | None = None
    """When a write began that is not known to have ended."""
    replaceable: str | None = Field(default=None, exclude_if=is_empty)
    """A hash of text that has been kept in the store, and so may be written over."""

    @property
    def is_claimed(self) -> bool:
        return self.claimed_at is not None and abs((now() - self.claimed_at).total_seconds()) < CLAIM_SECONDS


@dataclass(frozen=True)
class _Survey:
    stored: bytes | None
    state: Publication
    moves: list[Entry]
    head: Head | None
    published: int
    """Like `state.moves`, but counting versions that were made and never recorded."""


class VertexPrompt:
    def __init__(
        self, store: Store, project: str, location: str, display_name: str, model: str, prompt_id: str | None
    ) -> None:
        """`display_name` and `model` are for a prompt that Burnish creates. One given by id keeps its own."""
        self._store = store
        self._datasets = Datasets(project, location)
        self._location = f"projects/{project}/locations/{location}"
        self._display_name = display_name
        self._model = model
        self._given_id = prompt_id.rpartition("/datasets/")[2] if prompt_id else None
        if self._given_id is not None and not re.fullmatch(r"[\w-]+", self._given_id):
            raise InputError(f"vertex_prompt_id {prompt_id!r}: expected a prompt's id, such as 1234567890.")

    def require_unedited(self, registry: Registry, incoming: str | None) -> None:
        self._survey(registry, incoming)

    def publish(self, registry: Registry) -> None:
        writes, waiting = 0, False
        while True:
            survey = self._survey(registry, None)
            if survey.head and survey.published == len(survey.moves):
                if survey.state != (done := self._caught_up(survey.head.id, survey)):
                    self._store.swap(_STATE, survey.stored, done.to_bytes())
                return
            if survey.state.is_claimed:
                if not waiting:
                    log.info("Waiting up to %d s for an earlier write to Vertex AI to finish.", CLAIM_SECONDS)
                waiting = True
                time.sleep(CLAIM_SECONDS / 20)
            elif writes < _MAX_WRITES:
                writes += 1
                self._write(survey, registry.get(survey.moves[-1].version).text)
            else:
                raise ServiceError("The Vertex AI prompt kept changing while Burnish tried to update it.")

    def make_way(self, registry: Registry, incoming: PromptVersion) -> None:
        if head := self._head(old := self._state()[1]):
            registry.keep("vertex.txt", head.text.encode())
            state = old.model_copy(update={"prompt_id": head.id, "moves": 0, "replaceable": digest(head.text)})
            update(self._store, _STATE, Publication, lambda _: state, mend=True)

    def text(self) -> str:
        """What the Prompt Registry holds now."""
        head = self._head(self._state()[1])
        if head is None:
            raise InputError("There is no Vertex AI prompt yet. Create it with `burnish prompt sync`.")
        if not head.text.strip():
            raise InputError(f"Vertex AI prompt {head.id} has no system instruction. Give it one there.")
        return head.text

    def forget_if_deleted(self) -> None:
        """Lets the next `publish` create a prompt in place of one that a person deleted."""
        stored, state = self._state()
        if state.prompt_id and not self._given_id and self._datasets.get(state.prompt_id) is None:
            self._store.swap(_STATE, stored, Publication(location=self._location).to_bytes())

    def _survey(self, registry: Registry, incoming: str | None) -> _Survey:
        """Raises ConflictError if the prompt holds text that Burnish cannot have left there."""
        # The history is read after the head, so it includes whatever a concurrent publisher has put in the head.
        stored, state = self._state()
        head = self._head(state)
        moves = registry.history().moves
        if head is None:
            return _Survey(stored, state, moves, None, 0)
        published = state.moves
        if published != len(moves):
            names = self._datasets.version_names(head.id)
            made = [count for count, move in enumerate(moves, 1) if _version_name(move) in names]
            published = max([published if published < len(moves) else 0, *made])
        is_kept = state.replaceable == digest(head.text)
        if not (is_kept or self._is_expected(head, registry, moves[max(published - 1, 0) :], incoming)):
            if self._head(state) != head:
                # A concurrent publisher wrote between the two reads, so start again.
                return self._survey(registry, incoming)
            raise ConflictError(
                f"Vertex AI prompt {head.id} has an edit that is not live in Burnish. Make it live with "
                "`burnish prompt set --from-vertex` (`burnish prompt rollback` then undoes it), or undo it there."
            )
        return _Survey(stored, state, moves, head, published)

    @staticmethod
    def _is_expected(head: Head, registry: Registry, since_published: list[Entry], incoming: str | None) -> bool:
        """Whether Burnish can have written the head. An older version's text counts as an edit: someone restored it."""
        versions = (registry.readable(move.version) for move in since_published)
        return head.text == incoming or any(version and head.text == version.text for version in versions)

    def _write(self, survey: _Survey, text: str) -> None:
        """Claims the write and makes it. A failure keeps the claim, because the request may have got through."""
        claim = survey.state.model_copy(update={"claimed_at": now()}).to_bytes()
        if not self._store.swap(_STATE, survey.stored, claim):
            return
        name = _version_name(survey.moves[-1])
        prompt_id: str | None
        if survey.head is None:
            prompt_id = self._datasets.create(self._display_name, self._model, text, name)
        else:
            prompt_id = survey.head.id if self._update(survey.head, text, name) else None
        state = self._caught_up(prompt_id, survey) if prompt_id else survey.state
        self._store.swap(_STATE, claim, state.to_bytes())

    def _update(self, checked: Head, text: str, version_name: str) -> bool:
        """False if the prompt has changed since it was checked."""
        # Read again just before writing, to keep the race short in case the service ignores etags.
        head = self._datasets.get(checked.id)
        if head is None or head.text != checked.text:
            return False
        try:
            self._datasets.update(head, text, version_name)
        except VertexRefusal as refusal:
            if refusal.stale and self._datasets.get(head.id) != head:
                return False
            raise
        return True

    def _caught_up(self, prompt_id: str, survey: _Survey) -> Publication:
        return Publication(location=self._location, prompt_id=prompt_id, moves=len(survey.moves))

    def _state(self) -> tuple[bytes | None, Publication]:
        """The stored bytes and the state. The state is fresh if what is stored is for another location or prompt."""
        stored = self._store.read(_STATE)
        if not (state := decode_if_whole(self._store, _STATE, stored, Publication)):
            keep_copy(self._store, _STATE, stored)
        if state is None or state.location != self._location or self._given_id not in (None, state.prompt_id):
            state = Publication(location=self._location, prompt_id=self._given_id)
        return stored, state

    def _head(self, state: Publication) -> Head | None:
        """None if the prompt has yet to be created."""
        prompt_id = state.prompt_id or self._find_by_name()
        if prompt_id is None:
            return None
        if head := self._datasets.get(prompt_id):
            return head
        advice = "run `burnish prompt sync --recreate`"
        if self._given_id:
            advice = f"remove vertex_prompt_id (or VERTEX_PROMPT_ID) and {advice}"
        raise ConflictError(
            f"Vertex AI prompt {prompt_id} is not in {self._location}: it was deleted, or never was there. "
            f"To publish to a new prompt, {advice}."
        )

    def _find_by_name(self) -> str | None:
        """Finds the prompt by its name, in case an earlier try created it and died before recording its id."""
        ids = self._datasets.ids_named(self._display_name)
        if len(ids) > 1:
            raise ConflictError(
                f"Several Vertex AI prompts are named {self._display_name!r}: {', '.join(sorted(ids))}. "
                "Choose one with vertex_prompt_id."
            )
        return ids[0] if ids else None


def _version_name(move: Entry) -> str:
    return f"Burnish version {move.version}, {move.action} at {move.at.isoformat()}"
