"""Acts on a member's room bookings, over several turns."""

from google.adk.agents import LlmAgent

_FIELDS = ("booking_id", "room", "date", "start", "minutes", "cancellation_fee")
_BOOKINGS = [
    ("B41", "Attic", "2027-03-03", "09:00", 60, "$18"),
    ("B57", "Library", "2027-03-04", "14:00", 120, "$35"),
    ("B63", "Greenhouse", "2027-03-09", "11:00", 45, "$12"),
    ("B78", "Boardroom", "2027-03-11", "15:00", 90, "$40"),
]


def list_bookings() -> dict:
    """Lists the member's upcoming bookings."""
    return {"bookings": [dict(zip(_FIELDS, booking, strict=True)) for booking in _BOOKINGS]}


def move_booking(booking_id: str, date: str) -> dict:
    """Moves a booking to another day."""
    return {"status": "moved"}


def extend_booking(booking_id: str, minutes: int) -> dict:
    """Makes a booking longer, where minutes is the time to add to it."""
    return {"status": "extended"}


def cancel_booking(booking_id: str) -> dict:
    """Cancels a booking."""
    return {"status": "cancelled"}


def create_agent(prompt):
    tools = [list_bookings, move_booking, extend_booking, cancel_booking]
    return LlmAgent(name="rooms", instruction=prompt, tools=tools)
