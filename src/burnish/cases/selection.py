"""Choosing a few cases that cover every category."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from burnish.cases.case import Case


def select_across_categories(cases: Sequence[Case], limit: int | Literal["auto"] | None) -> list[Case]:
    """Takes one case from each category, largest first, and then more in proportion to the categories' sizes."""
    groups: dict[str | None, list[Case]] = defaultdict(list)
    for case in cases:
        groups[case.category].append(case)
    if limit == "auto":
        limit = 2 * len(groups)
    # Adams' method: a category's next seat is worth its size divided by the seats that it has.
    seats = [(taken / len(group), -len(group), case) for group in groups.values() for taken, case in enumerate(group)]
    return [case for *_, case in sorted(seats, key=lambda seat: seat[:2])][:limit]
