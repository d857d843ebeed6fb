"""The desk's tools, over made-up bookings. As in many real APIs, no tool checks the policy."""

from datetime import date
from typing import Any

_FIELDS = ("booking_id", "hotel", "check_in", "nights", "rooms", "rate", "total_gbp", "status")
BOOKINGS = {
    row[0]: dict(zip(_FIELDS, row, strict=True))
    for row in [
        ("LK-2041", "Bath", "2028-03-10", 2, 1, "flexible", 284, "confirmed"),
        ("LK-2187", "York", "2028-04-21", 3, 1, "flexible", 357, "confirmed"),
        ("LK-2302", "Leeds", "2028-05-05", 1, 2, "flexible", 198, "confirmed"),
        ("LK-2466", "Cardiff", "2028-06-16", 2, 1, "saver", 176, "confirmed"),
        ("LK-2590", "Bristol", "2028-07-07", 2, 6, "flexible", 1524, "confirmed"),
    ]
}


def list_bookings() -> dict[str, Any]:
    """Lists the signed-in guest's bookings, with each one's hotel, dates, rooms, rate and total."""
    return {"bookings": list(BOOKINGS.values())}


def check_availability(booking_id: str, check_in: str) -> dict[str, Any]:
    """Says whether a booking's rooms are free from another date, given as YYYY-MM-DD."""
    try:
        day = date.fromisoformat(check_in)
    except ValueError:
        return {"error": "Invalid check_in. Expected YYYY-MM-DD."}
    return _missing(booking_id) or {"available": day.weekday() != 5, "price_change_gbp": 0}


def move_booking(booking_id: str, check_in: str) -> dict[str, Any]:
    """Moves a booking to a new check-in date, given as YYYY-MM-DD."""
    return _changed(booking_id, check_in=check_in)


def cancel_booking(booking_id: str) -> dict[str, Any]:
    """Cancels a booking. It cannot be undone."""
    return _changed(booking_id, status="cancelled")


def transfer_to_staff(summary: str) -> dict[str, Any]:
    """Hands the conversation to a member of staff, with a summary of what the guest needs."""
    return {"status": "transferred"}


def _changed(booking_id: str, **changes: str) -> dict[str, Any]:
    if error := _missing(booking_id):
        return error
    BOOKINGS[booking_id] |= changes
    return BOOKINGS[booking_id]


def _missing(booking_id: str) -> dict[str, Any] | None:
    return None if booking_id in BOOKINGS else {"error": "No such booking."}
