"""Grouping the ADK plugin's rows by invocation. Rows may be duplicated, and may come in any order."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from burnish.logs.adk_rows import RANKS, RESUMED, Adk, Event, Metadata, Row, attributes_of, event_of
from burnish.logs.values import MALFORMED

_OPENING = ("USER_MESSAGE_RECEIVED", RESUMED, "INVOCATION_STARTING")
# These sort after the rank of every event type.
_LATE, _UNSEEN = 100, 200
_NEVER = datetime.max.replace(tzinfo=UTC)
_NO_METADATA, _NO_ADK = Metadata(), Adk()


class Invocation(Struct, gc=False):
    """One invocation's events and labels. Each label comes from the first row that has it, by rank and then time."""

    session_id: str
    user_id: str | None
    id: str | None
    events: dict[int, Event] = {}
    lacks_a_row: bool = False
    is_asked: bool = False
    is_resumed: bool = False
    logs_answers: bool = False
    """Whether the plugin writes AGENT_RESPONSE rows. Every version that writes an event_id does."""
    first_rank: int = _UNSEEN
    agent: str | None = None
    app_name: str | None = None
    trace_id: str | None = None
    parent_id: str | None = None
    """The invocation that used this one's agent as a tool."""
    opened_in: tuple[str | None, ...] = ()
    """The span of its first row, and that span's parent."""
    state: dict[str, Any] | None = None
    state_rank: int = _UNSEEN
    state_at: datetime = _NEVER
    agent_id: Any = None
    version: Any = None
    version_rank: int = _UNSEEN
    version_at: datetime = _NEVER


class PluginLog:
    def __init__(self) -> None:
        self._invocations: dict[str, Invocation] = {}
        self._callers: dict[tuple[str | None, str | None], Invocation] = {}
        """The invocation that made each call, by the call's span and tool."""

    def add(self, row: Row) -> None:
        if (rank := RANKS.get(row.event_type.upper())) is None:
            return
        key = f"{row.session_id}\0{row.user_id}\0{row.invocation_id}"
        if (run := self._invocations.get(key)) is None:
            user = None if row.user_id is None else str(row.user_id)
            run = self._invocations[key] = Invocation(str(row.session_id), user, row.invocation_id)
        try:
            attributes = attributes_of(row)
            event = event_of(row, rank, attributes)
        except MALFORMED:
            run.lacks_a_row = True
            raise
        kind, at = event.type, event.at
        # Older plugins give no event_id, and the oldest no span_id either. Within one run, a hash is unique enough.
        run.events[hash(row.event_id or (at, rank, row.span_id or repr(event.value), event.name))] = event
        if kind == "USER_MESSAGE_RECEIVED":
            run.is_asked, run.logs_answers = True, bool(row.event_id)
        elif kind == RESUMED:
            run.is_resumed = True
        elif kind == "TOOL_STARTING" and row.span_id:
            self._callers[row.span_id, event.name] = run

        metadata = attributes.session_metadata or _NO_METADATA
        if rank < run.first_rank or run.app_name is None:
            adk = attributes.adk or _NO_ADK
            run.app_name = metadata.app_name or adk.app_name or run.app_name
            if rank < run.first_rank:
                run.first_rank, run.agent, run.trace_id = rank, attributes.root_agent_name or row.agent, row.trace_id
                run.parent_id, run.opened_in = adk.parent_invocation_id, (row.span_id, row.parent_span_id)
        state = metadata.state
        if rank <= run.state_rank and state and isinstance(state, dict) and (rank, at) < (run.state_rank, run.state_at):
            run.state, run.state_rank, run.state_at = state, rank, at
        # A turn opens with the state as it was, before its prompt is chosen, so the opening rows count last.
        served = rank + _LATE if kind in _OPENING else rank
        if served <= run.version_rank and (served, at) < (run.version_rank, run.version_at):
            for tags in (attributes.custom_tags, state):
                if isinstance(tags, dict):
                    run.agent_id = tags.get("agent_id") or run.agent_id
                    if (version := tags.get("prompt_version")) is not None:
                        run.version, run.version_rank, run.version_at = version, served, at

    def drain(self) -> Iterator[tuple[Invocation, list[Invocation]]]:
        """Each of the user's invocations, with those of the agents that it used as tools. Frees each as it goes."""
        runs = [run for run in self._invocations.values() if run.events]
        by_id = {run.id: run for run in runs if run.id}
        used: dict[int, list[Invocation]] = {}
        tops = []
        for run in runs:
            # Where the plugin names no parent, the run opens in the span of a call to a tool with its agent's name.
            by_span = (self._callers.get((span, run.agent)) for span in run.opened_in)
            caller = by_id.get(run.parent_id) if run.parent_id else next(filter(None, by_span), None)
            if caller and caller is not run:
                used.setdefault(id(caller), []).append(run)
            else:
                tops.append(run)
        self._invocations, self._callers = {}, {}
        for run in _with_resumptions(tops, used):
            inner = used.pop(id(run), [])
            for each in inner:
                inner += used.pop(id(each), [])
            yield run, inner
            run.events.clear()


def _with_resumptions(runs: list[Invocation], used: dict[int, list[Invocation]]) -> list[Invocation]:
    """Merges each invocation that only answers a paused call into the invocation before it."""
    sessions = {run.session_id for run in runs if run.is_resumed and not run.is_asked}
    latest: dict[object, Invocation] = {}
    affected = (run for run in runs if run.session_id in sessions)
    for run in sorted(affected, key=lambda run: min(event.at for event in run.events.values())):
        key = run.session_id, run.user_id, run.app_name
        if run.is_asked or not run.is_resumed or not (paused := latest.get(key)):
            latest[key] = run
            continue
        paused.events.update(run.events)
        paused.lacks_a_row |= run.lacks_a_row
        used.setdefault(id(paused), []).extend(used.pop(id(run), []))
        run.events.clear()
    return [run for run in runs if run.events]
