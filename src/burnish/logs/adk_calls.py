"""Reading the model's replies and the tool calls from one run's rows, which must be in order."""

from collections import defaultdict, deque
from typing import Any

from burnish.core.reasoning import without_reasoning
from burnish.core.session import NO_RESULT, ToolCall
from burnish.logs import pauses
from burnish.logs.adk_parts import NODE, SEARCH
from burnish.logs.adk_rows import RESUMED, TOOL_EVENTS, Event
from burnish.logs.adk_text import PluginReply, reply_of
from burnish.logs.messages import arguments

_Call = dict[str, Any]
_NEAR = 100
"""How far back, among the calls of one tool, a paused one is looked for."""


def replies_in(events: list[Event]) -> dict[int, PluginReply]:
    """Parses each LLM_RESPONSE, keyed by its `id()`. Words that an AGENT_RESPONSE repeats are not parsed as parts."""
    replies: dict[int, PluginReply] = {}
    last = None
    for event in events:
        if event.type == "LLM_RESPONSE":
            replies[id(last := event)] = reply_of(event.value)
        elif event.type == "AGENT_RESPONSE" and last and str(last.value).endswith(words := str(event.value)):
            replies[id(last)] = reply_of(str(last.value).removesuffix(words).removesuffix(" | "))
    return replies


def calls_in(events: list[Event], replies: dict[int, PluginReply], own_agent: str | None) -> list[ToolCall]:
    calls = _Calls(own_agent)
    # Streaming logs each chunk, and then the whole reply under the same span.
    wholes = {event.span_id or id(event): event for event in events if event.type == "LLM_RESPONSE"}
    for event in events:
        if event.type in TOOL_EVENTS:
            calls.add_tool_row(event)
        elif event.type == "LLM_RESPONSE":
            calls.add_reply(event, replies[id(event)], is_whole=wholes[event.span_id or id(event)] is event)
        elif event.type == "LLM_REQUEST" and event.more and calls.has_a_reply:
            calls.found.append(dict(event.more))
        elif event.type == "NODE_OUTPUT":
            calls.found.append({"name": NODE, "built_in": True} | pauses.outcome(event.value))
        elif event.type == RESUMED:
            calls.is_resuming = True
    return [ToolCall(**call) for call in calls.found]


class _Calls:
    def __init__(self, own_agent: str | None) -> None:
        self.found: list[_Call] = []
        self.has_a_reply = False
        self.is_resuming = False
        """True from a resumption until the model's next reply. Tool rows in that time belong to a paused call."""
        self._own_agent = own_agent
        self._said: str | None = None
        self._open: dict[tuple[str | None, str], deque[_Call]] = defaultdict(deque)
        self._by_name: dict[str, list[_Call]] = defaultdict(list)

    def add_reply(self, event: Event, reply: PluginReply, is_whole: bool) -> None:
        self.has_a_reply, self.is_resuming = True, False
        # A thought is logged as text, and comes first.
        words = reply.texts[1:] if event.more and event.more.thoughts_token_count else reply.texts
        self._said = without_reasoning("".join(words[-1:])) if reply.calls_a_tool else None
        if is_whole and reply.built_in:
            self.found += map(dict, reply.built_in)
        elif is_whole and event.more and event.more.tool_use_prompt_token_count:
            self.found.append({"name": SEARCH, "built_in": True})

    def add_tool_row(self, event: Event) -> None:
        name = event.name or ""
        # The result's row has no arguments, so it is joined to the start's by span.
        key = event.span_id, name
        if event.type == "TOOL_ERROR" and key not in self._open:
            # ADK 1.21 logs an error under the agent's span.
            key = next((each for each in reversed(self._open) if each[1] == name), key)
        if event.type == "TOOL_COMPLETED" and key not in self._open:
            if self.is_resuming and (paused := self._by_name[name]):
                # The row does not say which call of the tool it answers. The latest with no result is likeliest.
                call = next((each for each in reversed(paused[-_NEAR:]) if each.get("result") is None), paused[-1])
                call.update(pauses.late_outcome(call.get("result"), event.value))
                return
            if self.found and self.found[-1].get("raised") == name:
                return  # A callback answered in place of the tool that raised.
        if event.type == "TOOL_STARTING" or key not in self._open:
            self._open[key].append(self._started(event, name))
        if event.type == "TOOL_STARTING":
            return
        call = self._open[key].popleft()
        if not self._open[key]:
            del self._open[key]
        if event.type == "TOOL_COMPLETED":
            call.update(pauses.outcome(event.value, event.error))
        else:
            call.update(error=event.error or "error", raised=name)

    def _started(self, event: Event, name: str) -> _Call:
        args = arguments(None if event.type == "TOOL_COMPLETED" else event.value)
        earlier = reversed(self._by_name[name][-_NEAR:]) if self.is_resuming else ()
        if call := next((each for each in earlier if each["args"] == args), None):
            call.update(result=None, error=NO_RESULT)
            return call
        author = None if event.agent == self._own_agent else event.agent
        call = {"name": name, "args": args, "error": NO_RESULT, "said": self._said or None, "author": author}
        if name == pauses.ASKS_THE_USER:
            call.update(built_in=True, error=None)
        self._said = None
        self.found.append(call)
        self._by_name[name].append(call)
        return call
