"""Cases in ADK's files: eval sets, the two older kinds of test file, and saved sessions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import RootModel

from burnish.cases.adk_formats import EvalCase, EvalSet, LegacyConversation, LegacyQuery, SavedSession
from burnish.cases.attachments import identities
from burnish.core.errors import InputError
from burnish.core.progress import log
from burnish.core.records import digest, parse
from burnish.core.session import CONTROL_TOOLS, Turn

OWN_FIELDS = "burnish"
"""The key of an exported eval case that holds what ADK has no place for."""
# Each turn's case holds every turn before it, so the size grows with the square of this.
MAX_TURNS = 200
_MARKS = frozenset({"eval_id", "evalId", "conversation", "conversation_scenario", "query", "data"})
Drafts = list[tuple[str, dict[str, Any]]]


def is_eval_set(document: Any) -> bool:
    if isinstance(document, dict):
        if "evalCases" in document or "events" in document:
            return True
        if "eval_cases" not in document:
            return False
        document = document["eval_cases"]
    return isinstance(document, list) and any(
        isinstance(item, dict) and "question" not in item and not _MARKS.isdisjoint(item) for item in document
    )


def eval_set_drafts(document: Any, path: Path) -> Drafts:
    """The fields of each case, with its place. Each turn of a conversation is a case, with its history."""
    if isinstance(document, dict) and "events" in document:
        session = parse(SavedSession, document, path)
        changed = {key for event in session.events for key in event.actions.state_delta}
        first_state = {key: value for key, value in session.state.items() if key not in changed}
        return _drafts(session.turns(), first_state, "", path, "the session")
    if isinstance(document, dict):
        return _current_drafts(parse(EvalSet, document, path).eval_cases, path)
    if any(isinstance(item, dict) and "query" in item for item in document):
        queries = parse(RootModel[list[LegacyQuery]], document, path).root
        return _drafts([query.turn() for query in queries], {}, "", path, "the conversation")
    if not any(isinstance(item, dict) and "data" in item for item in document):
        return eval_set_drafts({"eval_cases": document}, path)
    drafts = []
    for position, named in enumerate(parse(RootModel[list[LegacyConversation]], document, path).root):
        state = named.initial_session.state or named.initial_state.get("session") or {}
        drafts += _drafts([query.turn() for query in named.data], state, named.name, path, f"[{position}]")
    return drafts


def _current_drafts(eval_cases: Sequence[EvalCase], path: Path) -> Drafts:
    drafts = []
    for position, case in enumerate(eval_cases):
        place = f"eval_cases[{position}]"
        if case.rubrics:
            log.warning("%s, %s: its rubrics are not read. Use judge_rubric in the config.", path, place)
        turns = [invocation.turn() for invocation in case.conversation]
        if case.conversation_scenario and not turns:
            draft = {"id": case.eval_id, "state": case.session_input.state} | case.conversation_scenario.draft()
            drafts.append((place, draft | (case.burnish or {})))
        elif case.burnish is not None and turns:
            drafts.append((place, last_turn_draft(turns, case.session_input.state, case.eval_id) | case.burnish))
        else:
            drafts += _drafts(turns, case.session_input.state, case.eval_id, path, place)
    return drafts


def _drafts(turns: list[Turn], state: dict[str, Any], name: str, path: Path, place: str) -> Drafts:
    if not turns:
        raise InputError(f"{path}: {place} has no conversation: there is no message from a user.")
    if len(turns) > MAX_TURNS:
        raise InputError(f"{path}: {place} has {len(turns)} turns, over the limit of {MAX_TURNS}.")
    drafts = []
    for number, turn in enumerate(turns, 1):
        if not (turn.user.strip() or turn.attachments):
            raise InputError(f"{path}: {place}, turn {number}: the user's message has no text.")
        case_id = f"{name}#{number}" if name and len(turns) > 1 else name
        shared = (
            {"conversation": digest([name, turns[0].user, *identities(turns[0].attachments)])[:16]}
            if len(turns) > 1
            else {}
        )
        drafts.append((f"{place}, turn {number}", last_turn_draft(turns[:number], state, case_id) | shared))
    return drafts


def last_turn_draft(turns: Sequence[Turn], state: dict[str, Any], case_id: str) -> dict[str, Any]:
    calls = turns[-1].tool_calls
    recorded = [call for call in calls if call.result is not None]
    return {
        "id": case_id,
        "question": turns[-1].user,
        "attachments": turns[-1].attachments,
        "history": turns[:-1],
        "state": state,
        "reference": turns[-1].answer,
        "expected_tool": next((call.name for call in calls if call.name not in CONTROL_TOOLS), None),
        "recorded_calls": recorded,
        "expected_calls": [] if recorded == calls else calls,
    }
