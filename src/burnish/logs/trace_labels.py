"""Who and what a run was, when it ran and what it used, from the labels on its spans."""

import re
from datetime import UTC, datetime
from typing import Any

from burnish.logs.spans import KIND, Span
from burnish.logs.trace_calls import CONVERSATION
from burnish.logs.trace_runs import ModelRequest
from burnish.logs.values import decoded, structured

_FIELDS = {
    "session_id": (*CONVERSATION, "langfuse_session_id", "thread_id"),
    "agent": ("gen_ai.agent.name", "agent_name", "gen_ai.workflow.name", "agent.name", "lc_agent_name"),
    "agent_id": ("agent_id",),
    "prompt_version": ("prompt_version",),
    "app_name": ("app_name", "service.name"),
    "user_id": ("user.id", "user_id", "langfuse_user_id"),
    "model": ("gen_ai.request.model", "model_name", "gen_ai.response.model", "llm.model_name", "ls_model_name"),
}
_RANKS = {key: (name, rank) for name, keys in _FIELDS.items() for rank, key in enumerate(keys)}
_KEYS = frozenset(_RANKS)
_WHOLE = re.compile(r"(\d{1,3}(?:[.,'\s]\d{3})+|\d{1,15})(?:[.,]0+)?")
_LABEL = (str, int, float)
_COUNTS = (
    ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
)


def facts_of(
    labelled: list[Span], spans: list[Span], requests: list[ModelRequest], waited_ns: int = 0
) -> dict[str, Any]:
    """The Session fields that spans give. Labels come from a run's `metadata`, a span's attributes or its resource."""
    facts: dict[str, Any] = {}
    ranks: dict[str, int] = {}
    for span in labelled:
        for labels in (structured(span.attributes.get("metadata")), span.attributes, span.resource):
            for key in _KEYS.intersection(labels) if labels and isinstance(labels, dict) else ():
                name, rank = _RANKS[key]
                if rank < ranks.get(name, len(_KEYS)) and isinstance(value := labels[key], _LABEL) and value != "":
                    # Langfuse's SDK sends each value of the metadata as JSON.
                    facts[name], ranks[name] = decoded(value) if str(value)[0] == '"' else value, rank
    if str(facts.get("app_name")).startswith("unknown_service"):
        del facts["app_name"]
    if "agent" not in facts and (
        named := next((s.name for s in labelled[:2] if s.attributes.get(KIND) == "AGENT"), None)
    ):
        facts["agent"] = named.removeprefix("agent_run [").removesuffix("]")
    start, end = min([span.start_ns for span in spans]), max([span.end_ns for span in spans])
    counts = [count for request in requests if (count := _tokens(request)) is not None]
    facts.setdefault("session_id", spans[0].trace_id)
    return facts | {
        "trace_id": spans[0].trace_id,
        "started_at": datetime.fromtimestamp(start / 1e9, UTC),
        "latency_ms": round((end - start - waited_ns) / 1e6, 3),
        "tokens": sum(counts) if counts else None,
    }


def _tokens(request: ModelRequest) -> int | None:
    counts = [_count(request, keys) for keys in _COUNTS]
    if counts == [None, None]:
        return _count(request, ("llm.token_count.total",))
    return sum(filter(None, counts))


def _count(request: ModelRequest, keys: tuple[str, ...]) -> int | None:
    for span in request.spans:
        for key in keys:
            if (count := span.attributes.get(key)) is not None:
                return count if isinstance(count, int) else _as_typed(str(count))
    return None


def _as_typed(count: str) -> int | None:
    """Parses a token count that is text. Three digits after a mark are thousands. An unreadable count is None."""
    whole = _WHOLE.fullmatch(count.strip())
    return int(re.sub(r"\D", "", whole[1])) if whole else None
