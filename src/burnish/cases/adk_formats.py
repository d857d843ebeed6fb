"""The shapes of ADK's eval sets, test files and saved sessions.

ADK's own models are not used. They refuse a file from a newer ADK, and take seconds to import.
"""

from functools import cached_property
from typing import Any

from pydantic import ConfigDict, Field, field_validator, model_validator
from pydantic.alias_generators import to_camel

from burnish.cases.attachments import require_sendable
from burnish.core.records import Record
from burnish.core.session import Attachment, ToolCall, Turn, reported_error
from burnish.logs.adk_parts import attachments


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
    inline_data: dict[str, Any] | None = None
    file_data: dict[str, Any] | None = None


class _Content(_Adk):
    parts: list[_Part] = Field(default_factory=list)

    @model_validator(mode="after")
    def _with_sendable_files(self) -> "_Content":
        _ = self.files
        return self

    @cached_property
    def files(self) -> list[Attachment]:
        parts = [dict(part) for part in self.parts if part.inline_data or part.file_data]
        return list(map(require_sendable, attachments({"parts": parts}, keep=True)))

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
        return Turn(
            user=self.user_content.text,
            attachments=self.user_content.files,
            answer=self.final_response.text or None,
            answer_attachments=self.final_response.files,
            tool_calls=self.intermediate_data.calls(),
        )


class SavedSession(_Adk):
    state: dict[str, Any] = Field(default_factory=dict)
    events: list[_Event] = Field(default_factory=list)

    def turns(self) -> list[Turn]:
        starts = [
            n
            for n, event in enumerate(self.events)
            if event.author == "user" and (event.content.text or event.content.files)
        ]
        turns = []
        for start, end in zip(starts, [*starts[1:], None], strict=False):
            replies = self.events[start + 1 : end]
            answer = next((event.content.text for event in reversed(replies) if event.content.text), None)
            calls = _Steps(invocation_events=replies).calls()
            state = {key: value for event in self.events[start:end] for key, value in event.actions.state_delta.items()}
            asked = self.events[start].content
            turns.append(Turn(user=asked.text, attachments=asked.files, answer=answer, tool_calls=calls, state=state))
        return turns


class _Scenario(_Adk):
    starting_prompt: str
    conversation_plan: str
    user_persona: str | dict[str, Any] | None = None

    def draft(self) -> dict[str, Any]:
        return {"question": self.starting_prompt, "user_goal": "\n\n".join([self.conversation_plan, *self._persona()])}

    @field_validator("user_persona")
    @classmethod
    def _known(cls, persona: str | dict[str, Any]) -> dict[str, Any]:
        if isinstance(persona, dict):
            return persona
        from google.adk.evaluation.simulation.pre_built_personas import get_default_persona_registry

        known = {each.id: each for each in get_default_persona_registry().get_registered_personas()}
        if persona not in known:
            raise ValueError(f"expected one of {', '.join(known)}")
        return {"description": known[persona].description}

    def _persona(self) -> list[str]:
        """The persona's description. Its behaviours are left out, because the simulated user has its own rules."""
        description = isinstance(self.user_persona, dict) and self.user_persona.get("description")
        return [f"Who you are: {description}"] if description else []


class EvalCase(_Adk):
    eval_id: str = ""
    conversation: list[_Invocation] = Field(default_factory=list)
    conversation_scenario: _Scenario | None = None
    session_input: SavedSession = SavedSession()
    rubrics: Any = None
    burnish: dict[str, Any] | None = None


class EvalSet(_Adk):
    eval_cases: list[EvalCase]


class _ExpectedUse(_Adk):
    tool_name: str
    tool_input: dict[str, Any] = Field(default_factory=dict)
    mock_tool_output: Any = None


class LegacyQuery(_Adk):
    query: str
    expected_tool_use: list[_ExpectedUse] = Field(default_factory=list)
    reference: str | None = None

    def turn(self) -> Turn:
        uses = self.expected_tool_use
        calls = [ToolCall(name=use.tool_name, args=use.tool_input, result=use.mock_tool_output) for use in uses]
        return Turn(user=self.query, answer=self.reference or None, tool_calls=calls)


class LegacyConversation(_Adk):
    name: str = ""
    data: list[LegacyQuery]
    initial_state: dict[str, Any] = Field(default_factory=dict)
    initial_session: SavedSession = SavedSession()
