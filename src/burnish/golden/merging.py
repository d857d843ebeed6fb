"""Near-duplicates become one case, unless that would lose a person's check or hide what the optimizer has seen."""

from collections import defaultdict
from collections.abc import Sequence

from burnish.golden.cases import Case
from burnish.golden.duplicates import particulars
from burnish.records import digest

_WRITTEN = ("category", "expected_tool", "reference", "notes", "state", "recorded_calls", "expected_calls")


def merge(present: Sequence[Case], added: Sequence[Case], fixed: Sequence[Case] = ()) -> list[Case]:
    """`present`, then each added case that brings something new. It takes the place of those that it covers.

    The `fixed` cases cover others, but are neither replaced nor returned.
    """
    families: dict[str, list[Case]] = defaultdict(list)
    for case in (*fixed, *present):
        families[case.family].append(case)
    fixed_ids = {case.id for case in fixed}
    kept = {case.id: case for case in present}
    for case in added:
        family = families[case.family]
        if any(covers(twin, case) for twin in family):
            continue
        for twin in [twin for twin in family if twin.id not in fixed_ids and covers(case, twin)]:
            family.remove(twin)
            del kept[twin.id]
        is_taken = case.id in kept or case.id in fixed_ids
        family.append(case.model_copy(update={"id": digest(case)[:16]}) if is_taken else case)
        kept[family[-1].id] = family[-1]
    return list(kept.values())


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
        and all(not getattr(twin, name) or getattr(twin, name) == getattr(case, name) for name in _WRITTEN)
        # A family is loose: it holds both "from Paris to Rome" and "from Rome to Paris".
        and (case.content_hash == twin.content_hash or _wording(case) == _wording(twin))
    )


def _wording(case: Case) -> str:
    return particulars(Case(question=case.question, history=case.history))
