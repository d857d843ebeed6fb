"""One conversation with an agent, whatever it was read from."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, field_validator, model_validator

from burnish.core.records import Authored, Bulky, Record, Stored, canonical_json, is_empty
from burnish.core.text import words

# Calls that steer the conversation. They fetch no evidence and change nothing outside it.
CONTROL_TOOLS = frozenset({"transfer_to_agent", "exit_loop", "set_model_response", "finish_task"})

Usefulness = Literal["meaningful", "partial", "unhelpful"]
Grounding = Literal["grounded", "ungrounded"]
PASSING = {"usefulness": "meaningful", "grounding": "grounded"}

NO_END = "the run has a start and no end"
NO_REPLY = "the transcript ends before the agent's reply"
NO_MESSAGE = "the log lacks the user's message"
USER_FAILED = "The simulated user"
NO_RESULT = "no result"
_PROSE_WORDS = 5
_WHOLE_REPLIES = ("stop", "end_turn", "stop_sequence", "tool_call", "tool_calls", "tool_use", "function_call")


class Attachment(Record):
    """An image, a recording or a document in a message. With neither `data` nor `uri`, it was not kept."""

    mime_type: str | None = None
    name: str | None = Field(default=None, exclude_if=is_empty)
    data: Bulky | None = Field(default=None, exclude_if=is_empty, repr=False)
    """In standard base64."""
    uri: str | None = Field(default=None, exclude_if=is_empty)

    @property
    def is_kept(self) -> bool:
        return bool(self.data or self.uri)


class ToolCall(Record):
    model_config = ConfigDict(extra="ignore")

    name: str
    args: dict[str, Any] = Field(default_factory=dict)
    result: Any = None
    error: str | None = None
    withheld: bool = False
    """Evaluation did not run this call, and had no recording of it. It is only proposed."""
    by_agent: bool = Field(default=False, exclude_if=is_empty)
    """The tool is another agent. Its own calls are in the session too, and the result is its reply."""
    is_write: bool = Field(default=False, exclude_if=is_empty)
    """The call was made in evaluation, and its tool is not declared read-only."""
    built_in: bool = Field(default=False, exclude_if=is_empty)
    """The model's provider ran it inside a reply, such as a search. It has no result if none was reported."""
    asked_first: bool = Field(default=False, exclude_if=is_empty)
    """The app showed this call to the user, and ran it only if they confirmed it."""
    said: str | None = Field(default=None, exclude_if=is_empty)
    """What the agent wrote just before the call, or beside it."""
    author: str | None = Field(default=None, exclude_if=is_empty)
    """The agent that made it, if that is known and is not the session's own."""

    @property
    def as_code(self) -> str:
        arguments = ", ".join(f"{name}={canonical_json(value)}" for name, value in self.args.items())
        return f"{self.name}({arguments})"

    @property
    def has_failed(self) -> bool:
        """Whether the tool gave an error. A withheld call never reached its tool."""
        return bool(self.error) and not self.withheld

    @property
    def is_evidence(self) -> bool:
        return self.error is None and self.result is not None and self.name not in CONTROL_TOOLS

    def may_write(self, read_only: Collection[str]) -> bool:
        """Whether the call may change records. A call to another agent cannot: that agent's calls are listed."""
        return not (self.name in read_only or self.name in CONTROL_TOOLS or self.by_agent or self.built_in)

    def is_like(self, other: "ToolCall") -> bool:
        """Whether both calls have the same tool and arguments. Any two sentences count as equal, as prose varies."""
        if self.name != other.name or self.args.keys() != other.args.keys():
            return False
        pairs = ((value, other.args[name]) for name, value in self.args.items())
        return all(ours == theirs or (_is_prose(ours) and _is_prose(theirs)) for ours, theirs in pairs)


class Turn(Record):
    """One message from the user, the calls that the agent then made, and its answer."""

    model_config = ConfigDict(extra="ignore")

    user: str
    answer: str | None = None
    tool_calls: list[ToolCall] = Field(default_factory=list)
    stopped: str | None = None
    """Why the model's reply was cut off or blocked, if it was."""
    author: str | None = Field(default=None, exclude_if=is_empty)
    """The agent that answered, if that is known and is not the session's own."""
    state: dict[str, Any] = Field(default_factory=dict, exclude_if=is_empty)
    """The keys of the session's state that this turn set."""
    attachments: list[Attachment] = Field(default_factory=list, exclude_if=is_empty)
    """What the user sent beside their words."""
    answer_attachments: list[Attachment] = Field(default_factory=list, exclude_if=is_empty)
    """What the agent sent beside its answer, or in place of one."""


@dataclass(frozen=True)
class Step:
    """One thing that the agent did: a call, or its answer to the user."""

    number: int
    """Its index among the session's steps."""
    turn: int
    position: int
    """How many of the turn's calls come before it."""
    call: ToolCall | None = None
    answer: str | None = None


class Pick(Record):
    """How `burnish review` came to ask for a label, which says how much that label counts."""

    by: Literal["doubt", "chance"]
    rank: int = Field(ge=0)
    """In its pool, from the session that the judge was least sure of."""
    pool: str
    pool_size: int

    @model_validator(mode="after")
    def _within_the_pool(self) -> "Pick":
        if self.rank >= self.pool_size:
            raise ValueError("rank must be below pool_size")
        return self


class Label(Authored):
    """A person's verdict on a session. No judge sees it."""

    usefulness: Usefulness | None = None
    grounding: Grounding | None = None
    task: bool | None = Field(default=None, exclude_if=lambda task: task is None)
    """The user got what the policy allows."""
    policy: bool | None = Field(default=None, exclude_if=lambda policy: policy is None)
    """No rule was broken."""
    scorers: dict[Annotated[str, Field(pattern=r"^\S{1,200}$")], bool] = Field(
        default_factory=dict, exclude_if=is_empty
    )
    """Whether each of the owner's scorers should pass it, by the name of its score."""
    pick: Pick | None = Field(default=None, exclude_if=lambda pick: pick is None)

    @field_validator("usefulness", "grounding", "task", "policy", mode="before")
    @classmethod
    def _as_typed(cls, value: Any) -> Any:
        return value.strip().lower() or None if isinstance(value, str) else value

    @field_validator("grounding", mode="before")
    @classmethod
    def _like_the_other_scores(cls, value: Any) -> Any:
        return ("grounded" if value else "ungrounded") if isinstance(value, bool) else value

    @property
    def scores(self) -> dict[str, bool]:
        """Whether each score that the person gave is a pass."""
        words = {name: getattr(self, name) == good for name, good in PASSING.items() if getattr(self, name)}
        given = {name: passed for name in ("task", "policy") if (passed := getattr(self, name)) is not None}
        return words | given | {name: passed for name, passed in self.scorers.items() if name not in words | given}

    @property
    def passed(self) -> bool | None:
        """Any failed score fails it. A pass needs the task or usefulness, since "I don't know" is grounded too."""
        return False if False in self.scores.values() else True if self.task or self.usefulness else None


class Session(Stored):
    """A conversation's messages and tool calls in order, with its signals. It comes from a log or from a run."""

    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)

    session_id: str
    agent: str | None = None
    prompt_version: str | None = None
    complete: bool = True
    truncated: bool = False
    errors: int = 0
    tokens: int | None = None
    model_requests: int | None = None
    latency_ms: float | None = None
    turns: list[Turn]
    app_name: str | None = None
    agent_id: str | None = None
    """The id by which a contract names the agent, if the log has one."""
    trace_id: str | None = None
    """The trace's id in hex. If the session spans several traces, the first."""
    model: str | None = None
    model_versions: list[str] = Field(default_factory=list, exclude_if=is_empty)
    """The model versions that the replies reported. A service may route one model's name to another."""
    user_id: str | None = None
    started_at: datetime | None = None
    instruction: str | None = None
    """The system prompt as the model saw it. Facts in it count as evidence."""
    state: dict[str, Any] = Field(default_factory=dict)
    """The session's state at its start."""
    failure: str | None = None
    """What ended an incomplete session."""
    label: Label | None = None
    signals: dict[str, bool | float] = Field(default_factory=dict)
    """A rating, a reward or an outcome, by name. No judge sees them."""
    last_words: str | None = Field(default=None, exclude_if=is_empty)
    """What the user said on leaving, which needed no answer."""
    tools: list[dict[str, Any]] = Field(default_factory=list, exclude_if=is_empty)
    """The tools' schemas in OpenAI's form, if the log has them."""
    changes: dict[str, Any] | None = Field(default=None, exclude_if=lambda changes: changes is None)
    """What a whole conversation changed in the sandbox's records, as a JSON merge patch."""
    context_turns: int = Field(default=0, ge=0, exclude=True)
    """How many of the first turns belong to earlier runs, if this is one run of a conversation."""

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [call for turn in self.turns for call in turn.tool_calls]

    @property
    def attachments(self) -> list[Attachment]:
        return [each for turn in self.turns for each in (*turn.attachments, *turn.answer_attachments)]

    @property
    def steps(self) -> list[Step]:
        """The agent's steps in order. A turn in which it did nothing has one step, with no answer."""
        steps: list[Step] = []
        for index, turn in enumerate(self.turns):
            for position, call in enumerate(turn.tool_calls):
                steps.append(Step(len(steps), index, position, call=call))
            if turn.answer or not turn.tool_calls:
                steps.append(Step(len(steps), index, len(turn.tool_calls), answer=turn.answer))
        return steps

    def up_to(self, step: Step) -> "Session":
        """The conversation as it stood after a step."""
        last = self.turns[step.turn]
        if step.call:
            last = Turn(user=last.user, attachments=last.attachments, tool_calls=last.tool_calls[: step.position + 1])
        return self.model_copy(update={"turns": [*self.turns[: step.turn], last], "last_words": None})


def _is_prose(value: Any) -> bool:
    """Whether the value is a sentence, as opposed to an address, a query, a path or an id."""
    if not isinstance(value, str) or not value.rstrip().endswith(tuple(".!?。！？।؟")):
        return False
    return sum(word.isalpha() for word in words(value)) >= _PROSE_WORDS


def reported_error(result: Any) -> str | None:
    """The error in a tool's result. ADK logs such a call as a success."""
    if isinstance(result, str) and result.startswith("Error:"):
        return result
    if not isinstance(result, dict):
        return None
    if result.get("error") or result.get("isError") is True or str(result.get("status")).lower() == "error":
        return str(result.get("error") or result.get("error_message") or result.get("message") or "error")
    return None


def stop_reason(finish_reason: str | None) -> str | None:
    """A model's finish reason, if it means that the reply was cut off or blocked."""
    return finish_reason if finish_reason and finish_reason.lower() not in _WHOLE_REPLIES else None
