"""The golden set as an ADK eval set."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from burnish.cases.case import Case
from burnish.cases.eval_sets import OWN_FIELDS, eval_set_drafts
from burnish.core.session import ToolCall, Turn


def eval_set(cases: Sequence[Case], app_name: str) -> dict[str, Any]:
    return {
        "eval_set_id": f"{app_name}_golden",
        "name": f"The golden set of {app_name}",
        "format": 1,
        "eval_cases": [_eval_case(case, app_name) for case in cases],
    }


def _eval_case(case: Case, app_name: str) -> dict[str, Any]:
    named = [ToolCall(name=case.expected_tool)] if case.expected_tool else []
    last = Turn(
        user=case.question, answer=case.reference, tool_calls=case.expected_calls or case.recorded_calls or named
    )
    exported = {
        "eval_id": case.id,
        "conversation": [_invocation(turn, f"{case.id}-{n}") for n, turn in enumerate([*case.history, last], 1)],
        "session_input": {"app_name": app_name, "user_id": case.user or "user", "state": case.state},
        OWN_FIELDS: {},
    }
    # Only what ADK's fields would not give back, so that an edit made with ADK's tools is imported too.
    ((_, draft),) = eval_set_drafts({"eval_cases": [exported]}, Path())
    read_back = Case(**draft)
    lost = {name for name, value in case if value != getattr(read_back, name)}
    return exported | {OWN_FIELDS: case.model_dump(mode="json", include={"role", *lost})}


def _invocation(turn: Turn, invocation_id: str) -> dict[str, Any]:
    calls = {f"call-{n}": call for n, call in enumerate(turn.tool_calls, 1)}
    responses = [
        {"id": key, "name": c.name, "response": c.result if isinstance(c.result, dict) else {"result": c.result}}
        for key, c in calls.items()
        if c.result is not None
    ]
    return {
        "invocation_id": invocation_id,
        "user_content": {"role": "user", "parts": [{"text": turn.user}]},
        "final_response": {"role": "model", "parts": [{"text": turn.answer}]} if turn.answer else None,
        "intermediate_data": {
            "tool_uses": [{"id": key, "name": call.name, "args": call.args} for key, call in calls.items()],
            "tool_responses": responses,
        },
    }
