"""Finding the runs of an agent among the spans of a trace."""

from collections import defaultdict
from dataclasses import dataclass, field

from burnish.logs.spans import Span

ADK_SCOPE = "gcp.vertex.agent"
_OUR_ATTRIBUTES = ("gcp.vertex.agent.", "pydantic_ai.")


@dataclass
class Request:
    """One call of a model. Each library that it passes through adds a span, and the outermost comes first."""

    spans: list[Span]
    inner: bool
    """Made inside a tool, as by an agent used as one, or to sum up earlier turns. The user sees none of it."""
    resumes: bool = False
    """The first after a pause."""


@dataclass
class TraceRun:
    ended: bool = True
    agents: list[Span] = field(default_factory=list)
    """Outermost first, and without those used as tools."""
    requests: list[Request] = field(default_factory=list)
    tools: list[Span] = field(default_factory=list)
    around: list[Span] = field(default_factory=list)
    """The spans that it ran inside, which may carry its labels."""
    opens_with_a_node: bool = False
    """A step of a workflow ran first, so the model was given its output and not the user's message."""
    waited_ns: int = 0

    @property
    def spans(self) -> list[Span]:
        return [*self.agents, *(span for request in self.requests for span in request.spans), *self.tools]


def find_runs(spans: dict[str, Span]) -> list[TraceRun]:
    """Raises ValueError for the trace of an agent that cannot be read rightly."""
    if not any(span.role for span in spans.values()):
        if any("openinference.span.kind" in span.attributes for span in spans.values()):
            raise ValueError("its spans have OpenInference's attributes, and lack the gen_ai.* ones")
        return []
    children: dict[str | None, list[Span]] = defaultdict(list)
    for span in sorted(spans.values(), key=lambda span: (span.start_ns, span.id)):
        children[span.parent_id if span.parent_id in spans else None].append(span)

    # A span is exported when it ends, so a process that died leaves children whose parents never came.
    crashed = any(_lacks_its_parent(span) for span in children[None])
    unfinished, loose = TraceRun(ended=False), TraceRun()
    runs = [unfinished, loose]
    stack: list[tuple[Span, TraceRun | None, Request | None, bool]] = [
        (span, unfinished if crashed and span.parent_id else None, None, False) for span in reversed(children[None])
    ]
    while stack:
        span, run, request, inner = stack.pop()
        if span.role and run is None:
            if span.role == "agent":
                runs.append(TraceRun())
            run = runs[-1] if span.role == "agent" else loose
            run.around = run.around or _ancestors(span, spans)
        if run and span.role == "model":
            if request is None:
                run.requests.append(request := Request([], inner))
            request.spans.append(span)
        elif run and span.role == "tool":
            run.tools.append(span)
            request, inner = None, True
        elif run and span.role == "agent":
            run.agents += [] if inner else [span]
            request = None
        elif span.name.startswith("compact_events"):
            inner = True
        elif run and not run.requests and span.attributes.get("gen_ai.operation.name") == "invoke_node":
            run.opens_with_a_node = True
        stack += [(child, run, request, inner) for child in reversed(children[span.id])]

    # A gateway in front of the agent may add an agent span with nothing inside.
    found = [run for run in runs if run.requests or run.tools] or [run for run in runs if run.agents]
    for run in found:
        run.requests.sort(key=lambda request: request.spans[0].start_ns)
        run.tools.sort(key=lambda span: span.start_ns)
    if len(found) > 1 and not any(map(_is_known, spans.values())):
        source = found[0].spans[0].scope or "an unknown library"
        raise ValueError(f"it has several agents, traced by {source}, and does not show which one answered the user")
    return found


def _lacks_its_parent(top: Span) -> bool:
    """Pydantic AI's agent span may have a caller in another service. ADK's always has a span of ADK's around it."""
    if top.parent_id is None:
        return False
    if top.role == "agent":
        in_adk = top.scope == ADK_SCOPE and top.attributes.get("gen_ai.operation.name") == "invoke_agent"
        return in_adk or bool(top.attributes.get("gen_ai.workflow.nested"))
    return top.role is not None


def _ancestors(span: Span, spans: dict[str, Span]) -> list[Span]:
    found = []
    while parent := spans.get(span.parent_id or ""):
        found.append(span := parent)
    return found


def _is_known(span: Span) -> bool:
    return span.scope in (ADK_SCOPE, "pydantic-ai") or any(key.startswith(_OUR_ATTRIBUTES) for key in span.attributes)
