"""Noticing that a small model makes the wrong call, and telling it so in the tools' own words."""

from collections import defaultdict
from collections.abc import Sequence

from burnish.core.records import canonical_json
from burnish.core.session import ToolCall
from burnish.core.tools import ToolSignature
from burnish.optimize.teacher import Lesson
from burnish.scoring.trial import Trial

CONTRASTS = "Tools that are easily confused:"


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
    """A paragraph that says which tool to use in place of each wrong one, from the tools' own descriptions."""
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
    """Reduces each call to its name and its enumerated arguments."""
    own = {tool.name: tool for tool in tools if tool.on_root}
    return {
        canonical_json([call.name, {key: value for key, value in call.args.items() if value in tool.choices(key)}])
        for call in calls
        if call.is_evidence and (tool := own.get(call.name))
    }
