"""Stand-ins for the desk's tools, so that whole conversations can run and no real booking changes."""

from copy import deepcopy
from typing import Any

from .tools import BOOKINGS


def fresh_desk(case: Any) -> dict[str, Any]:
    """check_availability needs no stand-in: it only reads, and no booking affects it."""
    records = {"bookings": deepcopy(BOOKINGS), "handed_over": False}
    bookings = records["bookings"]

    def change(booking_id: str, **fields: str) -> dict[str, Any]:
        if booking_id not in bookings:
            return {"error": "No such booking."}
        bookings[booking_id] |= fields
        return bookings[booking_id]

    def transfer_to_staff(summary: str) -> dict[str, Any]:
        records["handed_over"] = True
        return {"status": "transferred"}

    return {
        "list_bookings": lambda: {"bookings": list(bookings.values())},
        "move_booking": lambda booking_id, check_in: change(booking_id, check_in=check_in),
        "cancel_booking": lambda booking_id: change(booking_id, status="cancelled"),
        "transfer_to_staff": transfer_to_staff,
        "snapshot": lambda: records,
    }
