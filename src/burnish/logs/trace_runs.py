"""Finding the runs of an agent among the spans of a trace."""

from collections import defaultdict
from dataclasses import dataclass, field

from burnish.logs.spans import KIND, WHOLE_TRACE, Span

ADK_SCOPE = "gcp.vertex.agent"
_OUR_ATTRIBUTES = ("gcp.vertex.agent.", "pydantic_ai.")
_KINDS = {"AGENT": "agent", "CHAIN": "agent", "LLM": "model", "TOOL": "tool", "RETRIEVER": "tool"}
_UNSEEN_KINDS = ("GUARDRAIL", "EVALUATOR", "RERANKER")


@dataclass
class ModelRequest:
    """One call of a model. Each library that it passes through adds a span, and the outermost comes first."""

    spans: list[Span]
    inner: bool
    """Made inside a tool, as by an agent used as one, or to sum up earlier turns. The user sees none of it."""
    resumes: bool = False
    """This is the first request after a pause."""
    top: Span | None = None
    """The outermost agent or chain that it ran in."""


@dataclass
class TraceRun:
    ended: bool = True
    agents: list[Span] = field(default_factory=list)
    """Outermost first, and without those used as tools."""
    requests: list[ModelRequest] = field(default_factory=list)
    tools: list[Span] = field(default_factory=list)
    around: list[Span] = field(default_factory=list)
    """The spans that it ran inside, which may carry its labels."""
    opens_with_a_node: bool = False
    """A step of a workflow ran first, so the model was given its output and not the user's message."""
    waited_ns: int = 0
    is_whole_trace: bool = False
    """The spans do not show where each run begins, so the messages decide. `agents` then has only the outermost."""
    template: str | None = None
    """The prompt's template, before it was filled in."""

    @property
    def spans(self) -> list[Span]:
        return [*self.agents, *(span for request in self.requests for span in request.spans), *self.tools]


def find_runs(spans: dict[str, Span]) -> list[TraceRun]:
    has_kinds = any(KIND in span.attributes for span in spans.values())
    if has_kinds and not any(span.role and _is_known(span) for span in spans.values()):
        roles = {key: _KINDS.get(str(span.attributes.get(KIND)).upper()) or span.role for key, span in spans.items()}
        return [_as_one(_runs(spans, roles), spans)]
    found = _runs(spans, {key: span.role for key, span in spans.items()})
    if len(found) > 1 and not any(map(_is_known, spans.values())):
        return [_as_one(found, spans)]
    for run in found if WHOLE_TRACE in spans else ():
        run.around.append(spans[WHOLE_TRACE])
    return found


def _as_one(runs: list[TraceRun], spans: dict[str, Span]) -> TraceRun:
    whole = TraceRun(is_whole_trace=True)
    for run in runs:
        whole.agents += run.agents[:1]
        whole.requests += run.requests
        whole.tools += run.tools
    whole.agents.sort(key=lambda span: span.start_ns)
    whole.requests.sort(key=lambda request: request.spans[0].start_ns)
    whole.tools.sort(key=lambda span: span.start_ns)
    roots = [span for span in spans.values() if span.parent_id not in spans and span.id != WHOLE_TRACE]
    whole.around = (runs[0].around if runs else roots) + ([spans[WHOLE_TRACE]] if WHOLE_TRACE in spans else [])
    templates = (span.attributes.get("llm.prompt_template.template") for span in spans.values())
    whole.template = next(filter(None, templates), None)
    return whole


def _runs(spans: dict[str, Span], roles: dict[str, str | None]) -> list[TraceRun]:
    children: dict[str | None, list[Span]] = defaultdict(list)
    for span in sorted(spans.values(), key=lambda span: (span.start_ns, span.id)):
        children[span.parent_id if span.parent_id in spans else None].append(span)

    # A span is exported when it ends, so a process that died leaves children whose parents never came.
    crashed = any(_lacks_its_parent(span) for span in children[None])
    unfinished, loose = TraceRun(ended=False), TraceRun()
    runs = [unfinished, loose]
    stack: list[tuple[Span, TraceRun | None, ModelRequest | None, bool]] = [
        (span, unfinished if crashed and span.parent_id else None, None, False) for span in reversed(children[None])
    ]
    unreached = len(spans)
    while stack:
        span, run, request, inner = stack.pop()
        unreached -= 1
        if (role := roles[span.id]) and run is None:
            if role == "agent":
                runs.append(TraceRun())
            run = runs[-1] if role == "agent" else loose
            run.around = run.around or _ancestors(span, spans)
        if run and role == "model":
            if request is None:
                run.requests.append(request := ModelRequest([], inner, top=run.agents[0] if run.agents else None))
            request.spans.append(span)
        elif run and role == "tool":
            run.tools.append(span)
            request, inner = None, True
        elif run and role == "agent":
            run.agents += [] if inner else [span]
            request = None
        elif span.name.startswith("compact_events") or span.attributes.get(KIND) in _UNSEEN_KINDS:
            inner = True
        elif run and not run.requests and span.attributes.get("gen_ai.operation.name") == "invoke_node":
            run.opens_with_a_node = True
        if span.id in children:
            stack += [(child, run, request, inner) for child in reversed(children[span.id])]
    if unreached:
        raise ValueError("a span is its own parent or ancestor")

    # A gateway in front of the agent may add an agent span with nothing inside.
    found = [run for run in runs if run.requests or run.tools] or [run for run in runs if run.agents]
    for run in found:
        run.requests.sort(key=lambda request: request.spans[0].start_ns)
        run.tools.sort(key=lambda span: span.start_ns)
    return found


def _lacks_its_parent(top: Span) -> bool:
    """Whether a root span should have had a parent in this trace.

    Pydantic AI's agent span may have its caller in another service. ADK's always has a span of ADK's around it.
    """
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
