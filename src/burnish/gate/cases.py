"""Which cases of the golden set the gate uses."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import ceil
from statistics import median

from burnish.cases.case import Case, distinct, one_per_conversation
from burnish.cases.guards import ENOUGH_HELD_OUT
from burnish.core.records import digest
from burnish.gate.decision import FEWEST_CASES_THAT_CAN_WIN
from burnish.gate.evidence import category_of
from burnish.scoring.refusals import is_secretive

MAX_HELD_OUT_CASES = 300
MAX_FIXED_CASES = 60
_SMALL_CATEGORY = 5
# The gate can stop early after each batch. Fewer conversations than this are too few to stop on.
_FIRST_BATCH = 50
_LATER_BATCHES = 25


@dataclass(frozen=True)
class GateCases:
    pinned: list[Case]
    held_out: list[Case]
    earlier_failures: list[Case]
    over_user_cap: int = 0
    """How many held-out cases are left out because their user has too many."""
    guards: list[Case] = field(default_factory=list)
    """Logged successes, which can block a candidate and never count as a gain."""
    over_budget: int = 0
    """How many held-out conversations are left out because the budget would not pay for them."""

    @classmethod
    def of(cls, golden: Sequence[Case], cycle_id: str | None = None, guards: Sequence[Case] = ()) -> "GateCases":
        """The newest cases of each role. Failures that `cycle_id` mined are left out, since they are not yet fixed."""
        visible = [case for case in golden if case.role != "holdout"]
        seen = {case.conversation for case in visible} - {None}
        held_out = distinct(
            (case for case in golden if case.role == "holdout" and case.conversation not in seen), visible
        )
        earlier = [case for case in visible if case.role == "dev" and (cycle_id is None or case.cycle_id != cycle_id)]
        pinned = [case for case in visible if case.role == "pinned"]
        fair = _capped_by_user(held_out)
        return cls(
            pinned,
            fair[-MAX_HELD_OUT_CASES:],
            _capped_by_user(earlier)[-MAX_FIXED_CASES:],
            len(held_out) - len(fair),
            _capped_by_user(distinct(guards, golden)),
        )

    def newest(self, conversations: int, per_category: int = ENOUGH_HELD_OUT) -> "GateCases":
        """Cuts down to that many held-out conversations, and the earlier failures in proportion. Vetoes stay."""
        keys, kept = _newest_first(self.held_out), _kept(self.held_out, conversations, per_category)
        if len(kept) == len(keys):
            return self
        share = ceil(len(_newest_first(self.earlier_failures)) * len(kept) / len(keys))
        still = _kept(self.earlier_failures, share, per_category)
        return replace(
            self,
            held_out=[case for case in self.held_out if case.evidence_key in kept],
            earlier_failures=[case for case in self.earlier_failures if case.evidence_key in still],
            over_budget=len(keys) - len(kept),
        )

    @property
    def compared(self) -> list[Case]:
        return [*self.held_out, *self.earlier_failures]

    @property
    def unguarded(self) -> list[Case]:
        """The cases of the small categories that have no guard case."""
        sizes, guarded = Counter(map(category_of, self.compared)), set(map(category_of, self.guards))
        small = {name for name, size in sizes.items() if size < _SMALL_CATEGORY} - guarded
        return [case for case in self.compared if category_of(case) in small]

    @property
    def batches(self) -> list[list[Case]]:
        """The held-out cases, in whole conversations. Each batch is a fair sample, whatever their age or category."""
        keys = sorted({case.evidence_key for case in self.held_out}, key=lambda key: digest(["batch", key]))
        starts = [0, *range(_FIRST_BATCH, len(keys) - _LATER_BATCHES + 1, _LATER_BATCHES), len(keys)]
        groups = [set(keys[start:end]) for start, end in pairwise(starts)]
        return [[case for case in self.held_out if case.evidence_key in group] for group in groups]

    @property
    def everything(self) -> list[Case]:
        return [*self.pinned, *self.compared]


def _newest_first(cases: Sequence[Case]) -> list[str]:
    return list(dict.fromkeys(case.evidence_key for case in reversed(cases)))


def _kept(cases: Sequence[Case], count: int, per_category: int) -> set[str]:
    """The newest conversations of each category, then the newest of any up to `count`, and all that can block alone."""
    kept: set[str] = set()
    for name in set(map(category_of, cases)):
        kept.update(_newest_first([case for case in cases if category_of(case) == name])[:per_category])
    others = [key for key in _newest_first(cases) if key not in kept]
    return {*kept, *others[: max(count - len(kept), 0)], *(case.evidence_key for case in cases if _can_block(case))}


def _can_block(case: Case) -> bool:
    """Whether the case can block alone: a person wrote it or gave it a check, or its refusal may be required."""
    answers = (case.reference, case.logged.answer if case.logged else None)
    return case.cycle_id is None or case.has_expectations or any(map(is_secretive, filter(None, answers)))


def _capped_by_user(cases: Sequence[Case]) -> list[Case]:
    """Keeps each user's newest conversations, so that no one user decides the gate.

    The cap is twice the median user's count or, if that is more, one too few to win alone. Using the median leaves a
    log whole when all of it is under one service account.
    """
    conversations = one_per_conversation(cases)
    remaining = Counter(case.user for case in conversations if case.user)
    cap = max(FEWEST_CASES_THAT_CAN_WIN - 1, 2 * median(remaining.values() or [0]))
    kept = set()
    for case in conversations:
        if case.user and remaining[case.user] > cap:
            remaining[case.user] -= 1
        else:
            kept.add(case.evidence_key)
    return [case for case in cases if case.evidence_key in kept]
