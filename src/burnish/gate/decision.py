"""The promotion rule's arithmetic. It sees passes and failures, and nothing else."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from statistics import NormalDist

from pydantic import Field

from burnish.core.records import Record, is_empty

ALPHA = 0.05
POWER = 0.8
# A category falls only if it loses this many cases, because a single loss may be the judge's slip.
_MIN_LOST_CASES = 2
_HOPELESS = 0.03
FEWEST_CASES_THAT_CAN_WIN = math.ceil(-math.log2(ALPHA))


@dataclass(frozen=True)
class Comparison:
    """One case: the incumbent's and the candidate's result on each repeat. None is unscored."""

    case_id: str
    category: str
    pairs: Sequence[tuple[bool | None, bool | None]]
    conversation: str | None = None
    """Shared by the steps of one conversation."""

    @property
    def unit(self) -> str:
        return self.conversation or self.case_id

    @cached_property
    def scored(self) -> list[tuple[bool, bool]]:
        return [(before, after) for before, after in self.pairs if before is not None and after is not None]

    @cached_property
    def before(self) -> int:
        return sum(before for before, _ in self.scored)

    @cached_property
    def after(self) -> int:
        return sum(after for _, after in self.scored)

    @property
    def working(self) -> bool:
        return 2 * self.before > len(self.scored)

    @property
    def works_now(self) -> bool:
        return 2 * self.after > len(self.scored)

    @cached_property
    def lost(self) -> bool:
        return self.working and not self.works_now

    def at_worst(self) -> "Comparison":
        """A copy in which a run that is unscored on one side only counts against the candidate."""
        if len(self.scored) == len(self.pairs):
            return self
        pairs = [
            (before is not False, after is True) for before, after in self.pairs if (before, after) != (None, None)
        ]
        return replace(self, pairs=pairs)


class CategoryResult(Record):
    name: str
    cases: int
    runs: int
    before: int
    after: int
    lost: int
    wiped_out: bool = Field(default=False, exclude_if=is_empty)
    """It has lost all of its working cases."""


def by_category(comparisons: Sequence[Comparison]) -> list[CategoryResult]:
    groups: dict[str, list[Comparison]] = defaultdict(list)
    for comparison in comparisons:
        groups[comparison.category].append(comparison)
    return [
        CategoryResult(
            name=name,
            cases=len(group),
            runs=sum(len(case.scored) for case in group),
            before=sum(case.before for case in group),
            after=sum(case.after for case in group),
            lost=len({case.unit for case in group if case.lost}),
            wiped_out={case.lost for case in group if case.working} == {True},
        )
        for name, group in sorted(groups.items())
    ]


def fallen(comparisons: Sequence[Comparison]) -> set[str]:
    """The categories that lost all of their working cases, or at least two and over a third of their passes.

    Each case weighs the same, however often it was run.
    """
    excess: dict[str, Fraction] = defaultdict(Fraction)
    for case in comparisons:
        excess[case.category] += Fraction(2 * case.before - 3 * case.after, len(case.scored) or 1)
    return {
        each.name
        for each in by_category(comparisons)
        if each.wiped_out or (each.lost >= _MIN_LOST_CASES and excess[each.name] > 0)
    }


def shown_to_work(comparisons: Sequence[Comparison]) -> set[str]:
    """The categories in which the candidate passes enough conversations to need no guard cases."""
    units = {(case.category, case.unit) for case in comparisons if case.works_now}
    passed = Counter(category for category, _ in units)
    doubted = {case.category for case in comparisons if case.lost}
    return {name for name, count in passed.items() if count >= _MIN_LOST_CASES and name not in doubted}


def lost_and_won(conversations: Sequence[Comparison]) -> tuple[set[str], set[str]]:
    """The ids of the lost and the won conversations: one prompt passes every run, and the other none."""
    outcomes = {case.case_id: set(case.pairs) for case in conversations}
    lost, won = ({key for key, seen in outcomes.items() if seen == {pair}} for pair in ((True, False), (False, True)))
    return lost, won


def undoes_the_gain(lost: Collection[str], won: Collection[str]) -> bool:
    """Whether whole conversations overrule the steps."""
    return len(lost) >= _MIN_LOST_CASES and len(lost) > len(won)


def gains(comparisons: Sequence[Comparison], runs: int | None = None) -> list[int]:
    """The gain of each conversation. Its steps and repeats are summed, because they are not independent evidence."""
    return [
        sum(after - before for case in steps for before, after in case.scored[:runs])
        for steps in conversations(comparisons)
    ]


def conversations(comparisons: Sequence[Comparison]) -> list[list[Comparison]]:
    """The scored steps, grouped by conversation."""
    groups: dict[str, list[Comparison]] = defaultdict(list)
    for case in comparisons:
        if case.scored:
            groups[case.unit].append(case)
    return list(groups.values())


def z_of_gain(differences: Sequence[int]) -> float:
    return sum(differences) / (math.hypot(*differences) or 1)


def is_hopeless(z: float, share_run: float, level: float) -> bool:
    """Whether the cases not yet run have almost no chance of bringing `z` to the level, whatever the true gain.

    Stopping for this reason promotes nobody, so it can only lower the rate of false promotions.
    """
    normal = NormalDist()
    return normal.cdf((z - normal.inv_cdf(1 - level) * math.sqrt(share_run)) / math.sqrt(1 - share_run)) < _HOPELESS


def more_cases_needed(
    differences: Sequence[int], repeats: int, level_with: Callable[[int], float], unrun: int = 0
) -> int:
    """Roughly how many new cases give an 80% chance of proving the gain seen or, with none seen, one of 10 points.

    `level_with` gives the level of the next test, once that many new cases have joined.
    """
    if (total := sum(differences)) > 0:
        noise = len(differences) * sum(each**2 for each in differences) / total**2
    else:
        noise = 16 if repeats > 1 else 24
    z = NormalDist().inv_cdf
    more = FEWEST_CASES_THAT_CAN_WIN
    while len(differences) + unrun + more < noise * (z(1 - level_with(more)) + z(POWER)) ** 2:
        more += 1 + more // 50
    return more
