"""Cases in ADK's files: eval sets, the two older kinds of test file, and saved sessions.

ADK's own models are not used. They refuse a file from a newer ADK, and take seconds to import.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, RootModel, model_validator
from pydantic.alias_generators import to_camel

from burnish.errors import InputError
from burnish.progress import log
from burnish.records import Record, parse
from burnish.sessions.record import CONTROL_TOOLS, ToolCall, Turn, reported_error

OWN_FIELDS = "burnish"
"""The key of an exported eval case that holds what ADK has no place for."""
# Each turn's case holds every turn before it.
MAX_TURNS = 200
_MARKS = frozenset({"eval_id", "evalId", "conversation", "conversation_scenario", "query", "data"})
Drafts = list[tuple[str, dict[str, Any]]]


class _Adk(Record):
    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, extra="ignore", coerce_numbers_to_str=True, loc_by_alias=False
    )

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class _Function(_Adk):
    name: str
    id: str | None = None
    args: dict[str, Any] = Field(default_factory=dict)
    response: Any = None


class _Part(_Adk):
    text: str = ""
    thought: bool = False
    function_call: _Function | None = None
    function_response: _Function | None = None


class _Content(_Adk):
    parts: list[_Part] = Field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if part.text and not part.thought)


class _Actions(_Adk):
    state_delta: dict[str, Any] = Field(default_factory=dict)


class _Event(_Adk):
    author: str = ""
    content: _Content = _Content()
    actions: _Actions = _Actions()


class _Steps(_Adk):
    tool_uses: list[_Function] = Field(default_factory=list)
    tool_responses: list[_Function] = Field(default_factory=list)
    invocation_events: list[_Event] = Field(default_factory=list)

    def calls(self) -> list[ToolCall]:
        parts = [part for event in self.invocation_events for part in event.content.parts]
        responses = [*self.tool_responses, *(part.function_response for part in parts if part.function_response)]
        calls = []
        for use in [*self.tool_uses, *(part.function_call for part in parts if part.function_call)]:
            fitting = (n for n, each in enumerate(responses) if each.name == use.name and each.id in (use.id, None))
            position = next(fitting, None)
            result = None if position is None else responses.pop(position).response
            calls.append(ToolCall(name=use.name, args=use.args, result=result, error=reported_error(result)))
        return calls


class _Invocation(_Adk):
    user_content: _Content
    final_response: _Content = _Content()
    intermediate_data: _Steps = _Steps()

    def turn(self) -> Turn:
        answer = self.final_response.text or None
        return Turn(user=self.user_content.text, answer=answer, tool_calls=self.intermediate_data.calls())


class _Session(_Adk):
    state: dict[str, Any] = Field(default_factory=dict)
    events: list[_Event] = Field(default_factory=list)

    def turns(self) -> list[Turn]:
        starts = [n for n, event in enumerate(self.events) if event.author == "user" and event.content.text]
        turns = []
        for start, end in zip(starts, [*starts[1:], None], strict=False):
            replies = self.events[start + 1 : end]
            answer = next((event.content.text for event in reversed(replies) if event.content.text), None)
            calls = _Steps(invocation_events=replies).calls()
            turns.append(Turn(user=self.events[start].content.text, answer=answer, tool_calls=calls))
        return turns


class _EvalCase(_Adk):
    eval_id: str = ""
    conversation: list[_Invocation] = Field(default_factory=list)
    conversation_scenario: Any = None
    session_input: _Session = _Session()
    rubrics: Any = None
    burnish: dict[str, Any] | None = None


class _EvalSet(_Adk):
    eval_cases: list[_EvalCase]


class _ExpectedUse(_Adk):
    tool_name: str
    tool_input: dict[str, Any] = Field(default_factory=dict)
    mock_tool_output: Any = None


class _Query(_Adk):
    query: str
    expected_tool_use: list[_ExpectedUse] = Field(default_factory=list)
    reference: str | None = None

    def turn(self) -> Turn:
        uses = self.expected_tool_use
        calls = [ToolCall(name=use.tool_name, args=use.tool_input, result=use.mock_tool_output) for use in uses]
        return Turn(user=self.query, answer=self.reference or None, tool_calls=calls)


class _NamedQueries(_Adk):
    name: str = ""
    data: list[_Query]
    initial_state: dict[str, Any] = Field(default_factory=dict)
    initial_session: _Session = _Session()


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
        session = parse(_Session, document, path)
        changed = {key for event in session.events for key in event.actions.state_delta}
        first_state = {key: value for key, value in session.state.items() if key not in changed}
        return _drafts(session.turns(), first_state, "", path, "the session")
    if isinstance(document, dict):
        return _current_drafts(parse(_EvalSet, document, path).eval_cases, path)
    if any(isinstance(item, dict) and "query" in item for item in document):
        queries = parse(RootModel[list[_Query]], document, path).root
        return _drafts([query.turn() for query in queries], {}, "", path, "the conversation")
    if not any(isinstance(item, dict) and "data" in item for item in document):
        return eval_set_drafts({"eval_cases": document}, path)
    drafts = []
    for position, named in enumerate(parse(RootModel[list[_NamedQueries]], document, path).root):
        state = named.initial_session.state or named.initial_state.get("session") or {}
        drafts += _drafts([query.turn() for query in named.data], state, named.name, path, f"[{position}]")
    return drafts


def _current_drafts(eval_cases: Sequence[_EvalCase], path: Path) -> Drafts:
    drafts, skipped = [], []
    for position, case in enumerate(eval_cases):
        place = f"eval_cases[{position}]"
        if case.conversation_scenario and not case.conversation:
            skipped.append(place)
            continue
        if case.rubrics:
            log.warning("%s, %s: its rubrics are not read. Use judge_rubric in the config.", path, place)
        turns = [invocation.turn() for invocation in case.conversation]
        if case.burnish is not None and turns:
            drafts.append((place, last_turn_draft(turns, case.session_input.state, case.eval_id) | case.burnish))
        else:
            drafts += _drafts(turns, case.session_input.state, case.eval_id, path, place)
    if skipped:
        lack = "no conversation, only a conversation_scenario, and Burnish does not simulate users"
        if not drafts:
            raise InputError(f"{path}: its cases have {lack}. Give each a conversation.")
        log.warning("%s: %s left out: %s.", path, ", ".join(skipped), lack)
    return drafts


def _drafts(turns: list[Turn], state: dict[str, Any], name: str, path: Path, place: str) -> Drafts:
    if not turns:
        raise InputError(f"{path}: {place} has no conversation: there is no message from a user.")
    if len(turns) > MAX_TURNS:
        raise InputError(f"{path}: {place} has {len(turns)} turns, over the limit of {MAX_TURNS}.")
    drafts = []
    for number, turn in enumerate(turns, 1):
        if not turn.user.strip():
            raise InputError(f"{path}: {place}, turn {number}: the user's message has no text.")
        case_id = f"{name}#{number}" if name and len(turns) > 1 else name
        drafts.append((f"{place}, turn {number}", last_turn_draft(turns[:number], state, case_id)))
    return drafts


def last_turn_draft(turns: Sequence[Turn], state: dict[str, Any], case_id: str) -> dict[str, Any]:
    calls = turns[-1].tool_calls
    recorded = [call for call in calls if call.result is not None]
    return {
        "id": case_id,
        "question": turns[-1].user,
        "history": turns[:-1],
        "state": state,
        "reference": turns[-1].answer,
        "expected_tool": next((call.name for call in calls if call.name not in CONTROL_TOOLS), None),
        "recorded_calls": recorded,
        "expected_calls": [] if recorded == calls else calls,
    }
