"""Which call a question needs, as lines for a prompt. They are made of the tools' own words."""

from collections import defaultdict
from collections.abc import Sequence

from burnish.core.session import ToolCall
from burnish.core.text import leaves, stem, topic_stems, topic_words
from burnish.core.tools import ToolSignature
from burnish.optimize.result_index import ToolResultIndex
from burnish.optimize.teacher import Lesson
from burnish.scoring.trial import Trial

ROUTING = "When you call a tool:"
CONTRASTS = "Tools that are easily confused:"
_CUES_PER_ROUTE = 8


def is_misrouted(failure: Trial, lesson: Lesson | None, tools: Sequence[ToolSignature]) -> bool:
    calls, expected = failure.turn.tool_calls, failure.case.expected_tool
    if expected and all(call.name != expected for call in calls):
        return True
    # Where the teacher failed too, a wrong call cannot be ruled out.
    return lesson is None or lesson.outcome != "taught" or _routes(calls, tools) != _routes(lesson.tool_calls, tools)


def stops_at_an_id(calls: Sequence[ToolCall], tools: Sequence[ToolSignature]) -> bool:
    """Whether a result has every argument that an uncalled tool needs."""
    fields = {key for call in calls if isinstance(call.result, dict) for key in call.result if key not in call.args}
    called = {call.name for call in calls}
    needs = [tool.parameters.get("required") for tool in tools if tool.on_root and tool.name not in called]
    return any(needed and fields.issuperset(needed) for needed in needs)


def contrasts(failures: Sequence[Trial], tools: Sequence[ToolSignature]) -> str:
    """For each tool that was called in the place of others, what those others are for, in their owner's words."""
    described = {tool.name: tool.summary for tool in tools if tool.on_root and tool.summary}
    mistaken: dict[str, dict[str, None]] = defaultdict(dict)
    for trial in failures:
        called, expected = [call.name for call in trial.turn.tool_calls], trial.case.expected_tool
        if called and expected in described and expected not in called and called[0] in described:
            mistaken[called[0]][expected] = None
    lines = [
        f"- {described[right].rstrip('.')}: {right}, not {wrong}."
        for wrong, rights in mistaken.items()
        for right in rights
    ]
    return "\n".join([CONTRASTS, *lines]) if lines else ""


def _routes(calls: Sequence[ToolCall], tools: Sequence[ToolSignature]) -> set[str]:
    return {route for call in calls if (route := _route(call, tools))}


def _route(call: ToolCall, tools: Sequence[ToolSignature]) -> str | None:
    """A call with only its enumerated arguments. Other values are the user's, and stay out of the prompt."""
    tool = next((tool for tool in tools if tool.name == call.name and tool.on_root), None)
    if tool is None or not call.is_evidence:
        return None
    fixed = {name: value for name, value in sorted(call.args.items()) if value in tool.choices(name)}
    arguments = " and ".join(f"the {name} is {value}" for name, value in fixed.items())
    # A small model copies a tool's name from such a line into its answer, so it is left out where it can be.
    if fixed and not any(other.choices(name) for name in fixed for other in tools if other is not tool):
        return arguments
    return f"the tool is {tool.name}" + (f" and {arguments}" if fixed else "")


def routing(lessons: Sequence[Lesson], tools: Sequence[ToolSignature], results: ToolResultIndex) -> str:
    """For each call, the words that led the teacher to it and then the subjects of its result, if they fit no other."""
    cues: dict[str, dict[str, None]] = defaultdict(dict)
    for lesson in lessons:
        for call in lesson.tool_calls:
            if route := _route(call, tools):
                vouched = _tools_own_stems(call, next(tool for tool in tools if tool.name == call.name))
                asked = topic_words(lesson.case.question)
                cues[route].update((word, None) for word in asked if word.isalpha() and stem(word) in vouched)
    for call, subjects in results.subjects():
        if route := _route(call, tools):
            cues[route].update(dict.fromkeys(subjects))
    lines = []
    for route, own_cues in cues.items():
        others = {stem(word) for other in cues if other != route for word in cues[other]}
        once_each = {stem(word): word for word in own_cues if stem(word) not in others}
        if telling := list(once_each.values())[:_CUES_PER_ROUTE]:
            lines.append(f"- For {', '.join(telling)}: {route}.")
    return "\n".join([ROUTING, *lines]) if len(lines) > 1 else ""


def _tools_own_stems(call: ToolCall, tool: ToolSignature) -> set[str]:
    """A user's word may enter the prompt only if the tool uses it too: not as a name, nor as an echo of the user."""
    echoed = [value for name, value in call.args.items() if value not in tool.choices(name)]
    common_words = [word for leaf in leaves(call.result) for word in leaf.split() if word.islower()]
    return topic_stems(tool.description) | topic_stems(" ".join(common_words)) - topic_stems(" ".join(leaves(echoed)))
