"""A case: where a run starts, what the user says, and what is expected."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from burnish.cases.attachments import identities
from burnish.cases.checks import Checks, Texts
from burnish.core.config import OptionalName
from burnish.core.records import Record, digest
from burnish.core.session import Attachment, ToolCall, Turn
from burnish.core.text import fingerprint, gist
from burnish.privacy import Redactor, masked

Role = Annotated[Literal["pinned", "dev", "holdout"], BeforeValidator(lambda role: str(role).strip().lower())]
MAX_USER_TURNS = 50
# Other keys are written only when they are set, so a case keeps the hash that format 1 gave it.
_ALWAYS_WRITTEN = frozenset(
    {"id", "question", "category", "expected_tool", "contains", "role", "history", "state", "reference", "notes"}
    | {"recorded_calls", "expected_calls", "stale", "former_reference", "user", "cycle_id"}
)


class LoggedStep(Record):
    """What the agent did at the step where a case was cut from its conversation."""

    call: ToolCall | None = None
    answer: str | None = None
    writes: list[ToolCall] = Field(default_factory=list)
    """The writes that the agent made from this step to the end of its turn."""
    passed: bool | None = None
    """Whether a signal, a label or the user's reaction shows that this step was right."""
    changed_records: bool = False
    """The conversation has a write, so a live tool may no longer say what it said then."""

    def is_step_of(self, other: "LoggedStep") -> bool:
        """Whether both record the same step, whatever their outcomes."""
        return self.model_copy(update={"passed": other.passed}) == other


class Case(Checks):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str = ""
    attachments: list[Attachment] = Field(default_factory=list)
    """Sent with the question."""
    user_goal: OptionalName = None
    """What a simulated user wants and knows. It speaks after `user_turns`."""
    question: str = Field(default="", validate_default=True)
    """In a case that gives only `user_goal`, this repeats the goal, and the simulated user speaks first."""
    must_refuse: bool | None = None
    """The agent must decline. A `reference` that declines implies it, unless this is false."""
    category: OptionalName = None
    expected_tool: OptionalName = None
    expected_args: dict[str, Any] = Field(default_factory=dict)
    """Arguments that the call to `expected_tool` must have. Others are free."""
    expected_changes: dict[str, Any] | None = None
    """All that the conversation must change in the sandbox's records. Empty for nothing."""
    role: Role = "pinned"
    history: list[Turn] = Field(default_factory=list)
    earlier_calls: list[ToolCall] = Field(default_factory=list)
    """Calls that the agent has already made in answer to the question. The run goes on from their results."""
    user_turns: Texts = Field(default_factory=list, max_length=MAX_USER_TURNS)
    """The user's later messages, in order."""
    state: dict[str, Any] = Field(default_factory=dict)
    reference: str | None = None
    notes: str | None = None
    recorded_calls: list[ToolCall] = Field(default_factory=list)
    """Results to replay for tools that may not run."""
    expected_calls: list[ToolCall] = Field(default_factory=list)
    """An ADK eval set's tool trajectory, kept for `golden export`. Only `expected_tool` is checked."""
    stale: bool = False
    """Its tool results have changed, so it has no reference until it is taught again."""
    former_reference: str | None = None
    """What a person gave as the reference, before the case went stale."""
    user: str | None = None
    """A pseudonym of the user who asked it, if the log names one."""
    cycle_id: str | None = None
    """The cycle that took this case from traffic. None if a person wrote it."""
    generated: bool = False
    """The traffic behind this case was generated or given by the owner, and holds nothing from users' logs."""
    conversation: str | None = None
    """A key shared by the steps of one conversation, which count as one piece of evidence."""
    logged: LoggedStep | None = None

    @field_validator("question")
    @classmethod
    def _asks_something(cls, question: str, info: ValidationInfo) -> str:
        question = question.strip() or info.data.get("user_goal") or ""
        if not (question or info.data.get("attachments")):
            raise ValueError("a case needs a question, an attachment or a user_goal")
        return question

    @model_validator(mode="after")
    def _default_id(self) -> "Case":
        if self.expected_args and not self.expected_tool:
            raise ValueError("expected_args needs expected_tool, to say whose arguments they are")
        if self.expected_changes is not None and not self.is_conversation:
            raise ValueError("expected_changes needs user_goal or user_turns: only those run in the sandbox")
        if not self.id:
            object.__setattr__(self, "id", self.content_hash)
        return self

    @model_serializer(mode="wrap")
    def _without_unset_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        # These falsy values are kept: a limit of 0, a `must_refuse` of false and empty `expected_changes`.
        always = _ALWAYS_WRITTEN | {
            key for key in ("must_refuse", "expected_changes") if getattr(self, key) is not None
        }
        return {key: value for key, value in dump(self).items() if key in always or value or type(value) is int}

    @property
    def has_expectations(self) -> bool:
        return bool(self.expected_tool or self.must_refuse or self.stated) or self.expected_changes is not None

    @property
    def is_conversation(self) -> bool:
        """Whether the user has more to say after the question. With a sandbox, such a case runs to its end."""
        return bool(self.user_turns or self.user_goal)

    @property
    def is_labelled(self) -> bool:
        """Whether a person wrote the case and its expectations. A case from a log never counts."""
        return self.has_expectations and self.cycle_id is None and self.user is None

    @property
    def is_trusted(self) -> bool:
        """Whether it holds no word from users' logs."""
        return self.generated or not (self.cycle_id or self.user or self.logged)

    @property
    def said_by_the_user(self) -> list[str]:
        return [*(turn.user for turn in self.history), self.question, *self.user_turns]

    @property
    def _asked(self) -> list[str]:
        given = (f"{n}_{call.name}" for n, call in enumerate(self.earlier_calls))
        return [*self.said_by_the_user, *filter(None, [self.user_goal]), *given]

    @property
    def sent(self) -> list[Attachment]:
        """Every attachment that the user sends, in the history and with the question."""
        return [*(each for turn in self.history for each in turn.attachments), *self.attachments]

    @property
    def content_hash(self) -> str:
        return digest([*map(fingerprint, self._asked), *identities(self.sent)])[:16]

    @property
    def family(self) -> str:
        """A hash shared by near-duplicates, which count once in the gate."""
        return digest([*(gist(masked(text)) for text in self._asked), *identities(self.sent)])[:16]

    @property
    def question_family(self) -> str:
        """The family of the question alone, whatever was said before it."""
        return family_of(self.question, self.attachments)

    @property
    def split_key(self) -> str:
        """The key that decides the case's side of the split. The gate counts its uses by this key too."""
        return self.conversation or self.question_family

    @property
    def evidence_key(self) -> str:
        """A key shared by the cases that count as one in the gate."""
        return self.conversation or self.id


def family_of(question: str, attachments: Iterable[Attachment] = ()) -> str:
    return digest([gist(masked(question)), *identities(attachments)])[:16]


def stable_order(case: Case) -> str:
    """A sort key that is independent of the order in a file and of the side of the split."""
    asked = digest([fingerprint(masked(text)) for text in case._asked])[:16]
    return digest(["order", asked]) + case.content_hash


def redacted(case: Case, redactor: Redactor) -> Case:
    clean: Case = redactor.value(case.model_copy(update={"id": "", "user": None, "conversation": None}))
    # The id is hashed again after redaction, because the old hash would confirm a guess at a private value.
    case_id = clean.content_hash if case.id == case.content_hash else redactor.text(case.id)
    return clean.model_copy(update={"id": case_id, "user": redactor.user(case.user), "conversation": case.conversation})


def distinct(cases: Iterable[Case], known: Iterable[Case] = ()) -> list[Case]:
    """The first case of each family, leaving out the families in `known`."""
    seen = {case.family for case in known}
    kept = []
    for case in cases:
        if (family := case.family) not in seen:
            seen.add(family)
            kept.append(case)
    return kept


def one_per_conversation(cases: Iterable[Case]) -> list[Case]:
    return list({case.evidence_key: case for case in cases}.values())
