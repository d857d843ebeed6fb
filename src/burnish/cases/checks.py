"""The checks that a person can ask of a run, in a case or in a contract."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

from burnish.core.config import Name
from burnish.core.records import Authored

RUBRIC = "judge_rubric"
MAX_LIST_ITEMS = 200

Texts = Annotated[list[Name], BeforeValidator(lambda value: [value] if isinstance(value, str) else value or [])]


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


Count = Annotated[int, Field(ge=0), BeforeValidator(_not_a_flag)]
Ceiling = Annotated[int, Field(gt=0), BeforeValidator(_not_a_flag)]
Duration = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_not_a_flag)]
_TEXTS_AS_WRITTEN = {"type": ["array", "string", "null"], "items": {"type": "string"}, "maxItems": MAX_LIST_ITEMS}
Items = Annotated[Texts, Field(max_length=MAX_LIST_ITEMS), WithJsonSchema(_TEXTS_AS_WRITTEN)]


class Checks(Authored):
    contains: Items = Field(default_factory=list)
    """The answer has every one of these texts, as whole words and numbers, whatever their case and spacing."""
    not_contains: Items = Field(default_factory=list)
    """The agent says none of these texts, even inside a word or beside a call."""
    max_model_requests: Ceiling | None = None
    """The most model requests in a run."""
    min_tool_calls: Count | None = None
    """The fewest tool calls in a run. Hand-overs between agents do not count."""
    max_tool_calls: Count | None = None
    """The most tool calls in a run."""
    required_tools: Items = Field(default_factory=list)
    """Each of these tools is called."""
    forbidden_tools: Items = Field(default_factory=list)
    """None of these tools is called or attempted."""
    tool_order: Items = Field(default_factory=list)
    """These tools are called in this order. Other calls may come between."""
    max_tokens: Ceiling | None = None
    """The most tokens in a run."""
    max_latency_ms: Duration | None = None
    """The longest run, in milliseconds."""
    judge_rubric: Name | None = None
    """A standard that a judge model must find the answer to meet."""

    @property
    def stated(self) -> dict[str, Any]:
        return {key: value for key in Checks.model_fields if (value := getattr(self, key)) not in (None, [])}
