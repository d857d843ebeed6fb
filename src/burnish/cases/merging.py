"""Near-duplicates become one case, unless that would lose a person's check or hide what the optimizer has seen."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from burnish.cases.case import Case
from burnish.cases.checks import Checks
from burnish.cases.duplicates import particulars
from burnish.cases.shelf import Marks, Shelf
from burnish.core.records import canonical_json, digest

_WRITTEN = (
    *("category", "expected_tool", "expected_args", "reference", "notes", "state", "recorded_calls", "expected_calls"),
    "must_refuse",
    *(name for name in Checks.model_fields if name != "contains"),
)
_BLANK: tuple[object, ...] = (None, "", [], {})


def merge(present: Sequence[Case], added: Sequence[Case], fixed: Sequence[Case] = ()) -> list[Case]:
    """Returns `present`, and then each added case that brings something new. An added case replaces those it covers.

    The `fixed` cases cover others, but are neither replaced nor returned.
    """
    shelves: dict[tuple[str, str], Shelf] = defaultdict(Shelf)
    sizes = Counter(case.family for case in (*fixed, *present, *added))
    for case in (*fixed, *present):
        for shelf in _shelves(case, sizes):
            shelves[shelf].add(_marks(case), case)
    fixed_ids = {case.id for case in fixed}
    kept = {case.id: case for case in present}
    for case in added:
        family, *own = _shelves(case, sizes)
        searched = [family] if case.cycle_id else [(family[0], "mined"), *own]
        marks = _marks(case)
        fuller = (twin for shelf in searched for twin in shelves[shelf].with_all_of(marks))
        if any((twin.id in fixed_ids or kept.get(twin.id) is twin) and covers(twin, case) for twin in fuller):
            continue
        for twin in (twin for shelf in searched for twin in shelves[shelf].with_only(marks)):
            if twin.id not in fixed_ids and kept.get(twin.id) is twin and covers(case, twin):
                del kept[twin.id]
        is_taken = case.id in kept or case.id in fixed_ids
        new = case.model_copy(update={"id": digest(case)[:16]}) if is_taken else case
        kept[new.id] = new
        for shelf in (family, *own):
            shelves[shelf].add(marks, new)
    return list(kept.values())


def _shelves(case: Case, sizes: Counter[str]) -> list[tuple[str, str]]:
    """The shelves to file a case on: its whole family first, and then the narrower ones where a twin may be.

    One question about 1,000 accounts is a single family, so searching only by family would be slow.
    """
    if sizes[family := case.family] == 1:
        return [(family, "")]
    parts = ["mined"] if case.cycle_id else [case.content_hash, _wording(case)]
    return [(family, part) for part in ("", *parts)]


def _marks(case: Case) -> Marks:
    """The values that a person wrote in the case. A mined case has none, because any twin may cover it."""
    fields = [*((name, getattr(case, name)) for name in _WRITTEN), *(("contains", text) for text in case.contains)]
    return frozenset(() if case.cycle_id else (canonical_json(field) for field in fields if field[1] not in _BLANK))


def covers(case: Case, twin: Case) -> bool:
    """Whether `twin`, of the same family, adds nothing to `case`."""
    is_same_side = (case.role == "holdout") == (twin.role == "holdout")
    if twin.cycle_id:
        # A development case stays beside a held-out twin: it tells the gate not to count that one.
        return is_same_side or twin.role == "holdout"
    return (
        not case.cycle_id
        and case.role in (twin.role, "pinned")
        and is_same_side
        and set(twin.contains) <= set(case.contains)
        and has_all_written_in(case, twin)
        # A family is loose: it holds both "from Paris to Rome" and "from Rome to Paris".
        and (case.content_hash == twin.content_hash or _wording(case) == _wording(twin))
    )


def has_all_written_in(case: Case, twin: Case) -> bool:
    if twin.expected_changes not in (None, case.expected_changes):
        return False
    return all(getattr(twin, name) in (*_BLANK, getattr(case, name)) for name in _WRITTEN)


def _wording(case: Case) -> str:
    asked = ("question", "attachments", "history", "earlier_calls", "user_turns", "user_goal")
    return particulars(Case(**{name: getattr(case, name) for name in asked}))
