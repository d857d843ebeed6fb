"""Guard cases: logged successes from the development side, for a category that has too few held-out cases.

The gate runs them only to find a loss. No optimizer sees them, and they prove no gain.
"""

from collections import defaultdict
from collections.abc import Sequence

from burnish.cases.case import Case, distinct, one_per_conversation

GUARDS_PER_CATEGORY = 3
MAX_GUARDS = 150
# A category with this many held-out cases almost surely has some that pass, so it needs no guards.
ENOUGH_HELD_OUT = 10


def needed_guards(successes: Sequence[Case], held_out: Sequence[Case]) -> list[Case]:
    big = {name for name, cases in _by_category(held_out).items() if len(cases) >= ENOUGH_HELD_OUT}
    return newest_guards([], [case for case in successes if case.category not in big])


def newest_guards(old: Sequence[Case], new: Sequence[Case]) -> list[Case]:
    """Keeps the newest few guards of each category. Adding `new` twice changes nothing, so a stage can be rerun."""
    kept = [cases[:GUARDS_PER_CATEGORY] for cases in _by_category(distinct([*new, *old])).values()]
    return [case for cases in kept for case in cases][:MAX_GUARDS]


def _by_category(cases: Sequence[Case]) -> dict[str | None, list[Case]]:
    """Groups cases by category, and keeps one step of each conversation."""
    groups: dict[str | None, list[Case]] = defaultdict(list)
    for case in cases:
        groups[case.category].append(case)
    return {name: one_per_conversation(group) for name, group in groups.items()}
