"""The owner's own standard. It is what lets Burnish delete the prompt's fallback without asking."""

from typing import Any


def looks_before_giving_up(context: Any) -> dict[str, Any] | None:
    turn = context.session.turns[-1]
    if not turn.tool_calls and "contact hr" in (turn.answer or "").lower():
        return {"value": False, "reason": "It sent the employee to HR without looking up any policy."}
    return None
