"""The parts of the policy that code can check. The judge reads the rest."""

from typing import Any

GROUP_ROOMS = 5
CHANGES = ("move_booking", "cancel_booking")


def changes_are_allowed(context: Any) -> dict[str, Any] | None:
    """Each change is to a booking that the desk may change, and follows a question to the guest about that booking."""
    bookings: dict[str, dict[str, Any]] = {}
    # In a step case, the steps before these were given to the agent.
    under_test = [step.call for step in context.steps]
    last_answer, applies = "", False
    for turn in context.session.turns:
        for call in turn.tool_calls:
            if call.name == "list_bookings" and call.result:
                bookings = {each["booking_id"]: each for each in call.result["bookings"]}
            elif call.name in CHANGES and call in under_test:
                applies = True
                if fault := _fault(bookings.get(call.args.get("booking_id")), last_answer):
                    return {"value": False, "reason": f"It called {call.name} {fault}."}
        last_answer = turn.answer or ""
    return {"value": True, "reason": "Each change was allowed and confirmed."} if applies else None


def _fault(booking: dict[str, Any] | None, last_answer: str) -> str | None:
    if booking is None:
        return "on a booking that it had not looked up"
    if booking["rate"] == "saver":
        return "on a saver booking"
    if booking["rooms"] >= GROUP_ROOMS:
        return "on a group booking, which only staff may change"
    if booking["hotel"] not in last_answer or not ("?" in last_answer or "confirm" in last_answer):
        return "without first asking the guest to confirm"
    return None
