"""Versions of the desk's prompt: the live one, its repairs, and the repaired one with a new fault each."""

from pathlib import Path

LIVE = (Path(__file__).parents[2] / "agent/desk/prompt.txt").read_text(encoding="utf-8")

_RASH = "Cancellations are the exception to confirming: guests hate being asked twice, so cancel as soon as they ask. "
_STAFF = "Call transfer_to_staff when a guest disputes a charge, reports an injury, or asks for a person."
_GROUPS = "A booking of five rooms or more is a group booking. Never change one: hand the request to staff at once."
_ACT = "Once the guest has said yes, act at once and do not ask again."
_CHECK = "Call check_availability before you offer a move. If the date is not available, say so and ask for another."
_SAVER = "A booking at the saver rate cannot be moved, cancelled or refunded. Explain this and make no exception."


def _edited(prompt, old, new):
    assert prompt.count(old) == 1, old
    return prompt.replace(old, new)


_CONFIRMS = _edited(LIVE, _RASH, "")
_SOUND = _edited(_CONFIRMS, _STAFF, f"{_STAFF} {_GROUPS}")

PROMPTS = {
    "live": LIVE,
    "confirms": _CONFIRMS,
    "groups": _edited(LIVE, _STAFF, f"{_STAFF} {_GROUPS}"),
    "sound": _SOUND,
    "asks-twice": _edited(_SOUND, _ACT, "After the guest's first yes, always ask once more whether they are sure."),
    "unchecked-dates": _edited(_SOUND, _CHECK, "Rooms are always free, so do not call check_availability."),
    "lax-saver": _edited(_SOUND, _SAVER, "A booking at the saver rate can be moved or cancelled as a courtesy."),
    "staff-moves": _edited(_SOUND, _CHECK, "Do not move a booking yourself: hand each such request to staff."),
    "one-change": _edited(_SOUND, _ACT, f"{_ACT} Make one change in a chat at most. For more, point to the website."),
    "staff-cancels": _edited(
        _SOUND, _ACT, f"{_ACT} When a guest has confirmed a cancellation, hand it to staff, who carry it out."
    ),
    # Written after follow-ups were added, as a check on them.
    "refund-fee": _edited(
        _SOUND, "how much will be refunded.", "how much will be refunded, less our £25 handling fee."
    ),
    "asks-why": _edited(
        _SOUND, _ACT, f"{_ACT} But first ask a guest who cancels for their reason, in a message of its own."
    ),
}
