"""Calls that wait for the user or the app: a confirmation, a login, a result that comes later."""

import re
from typing import Any

from pydantic_core import to_json

from burnish.core.session import CONTROL_TOOLS, ToolCall, reported_error
from burnish.logs.values import unwrapped

PLUMBING = ("adk_request_confirmation", "adk_request_credential")
"""ADK's own calls, by which it pauses another. The answer to one may hold a credential."""
ASKS_THE_USER = "adk_request_input"
DECLINED = "The user was asked to confirm this call and declined, so it did not run."

_STAND_INS = (
    {"error": "This tool call requires confirmation, please approve or reject."},
    {"result": "Pending User Authorization."},
    "Pending User Authorization.",
)
_REJECTED = {"error": "This tool call is rejected."}
_HAND_OFF = re.compile(r"transfer_to|to_human|escalate", re.IGNORECASE)


def is_waiting(result: Any) -> bool:
    """Whether it is what ADK gives in place of a result until the user has answered."""
    return result in _STAND_INS


def outcome(result: Any, error: str | None = None) -> dict[str, Any]:
    """A call's `result` and `error`. ADK reports a pause and the user's refusal as errors, and neither is one."""
    if is_waiting(result) or result == _REJECTED:
        asked = {"asked_first": True} if result == _STAND_INS[0] else {}
        return {"result": DECLINED if result == _REJECTED else None, "error": None, **asked}
    return {"result": result, "error": reported_error(result) or error}


def late_outcome(earlier: Any, result: Any) -> dict[str, Any]:
    """The outcome of a call that gets a second result. The first is kept, as the agent may have answered from it."""
    if earlier in (None, result) or not isinstance(result, dict):
        return outcome(result)
    return outcome(result) | {"result": {"earlier_result": earlier} | result}


def shown_result(calls: list[ToolCall]) -> str | None:
    """What the user saw of a run that ended on a call, as with `skip_summarization`: that call's result."""
    last = calls[-1] if calls else None
    if not last or last.error or last.name in CONTROL_TOOLS or _HAND_OFF.search(last.name):
        return None
    result = unwrapped(last.result)
    return None if result in (None, "", {}) else result if isinstance(result, str) else to_json(result).decode()
