"""How often each held-out case has tested a claim of gain, and how strict that makes the next test.

A case brings an allowance for error, and spends it over its uses: 1/2, 1/6, 1/12 and so on, which sum to 1. A test's
level is the mean of what its cases spend. So the levels of all the tests ever made on one set sum to less than the
allowance, and each new case brings relief in proportion to its share of the set.
"""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

from pydantic import Field

from burnish.cases.case import Case, one_per_conversation
from burnish.core.progress import log
from burnish.core.records import Record, Stored, digest, is_empty, now
from burnish.core.store import Store, create, load_if_whole, update
from burnish.core.text import gist
from burnish.gate.decision import ALPHA
from burnish.gate.record import GateRecord
from burnish.privacy import masked

ALLOWANCE = 2 * ALPHA
# The agent's tools can change unseen, so an old result is not handed out for ever.
RESULT_STANDS_FOR = timedelta(hours=24)
_USES = "gates/wear.json"


class Use(Record):
    """One test on held-out cases."""

    name: str
    started_at: datetime
    cases_by_earlier_uses: dict[int, int]
    is_settled: bool = Field(default=False, exclude_if=is_empty)
    """Whether its result was stored. If that result is then lost, running the test again is a new use."""

    @property
    def cases(self) -> int:
        return sum(self.cases_by_earlier_uses.values())

    @property
    def reused_cases(self) -> int:
        return self.cases - self.cases_by_earlier_uses.get(0, 0)

    @property
    def level(self) -> float:
        return _level(self.cases_by_earlier_uses)

    def next_level(self, new_cases: int) -> float:
        """The level of a later test on these cases and some new ones."""
        return _level({0: new_cases} | {uses + 1: count for uses, count in self.cases_by_earlier_uses.items()})


class HoldoutUses(Stored):
    """Each case's uses, as hashes. They are kept outside the golden set, so re-adding a case does not reset them."""

    tests: int = 0
    uses: dict[str, int] = Field(default_factory=dict)
    """By the family of the question or conversation, so that a near-duplicate shares its original's count."""
    latest: dict[str, Use] = Field(default_factory=dict)
    """The latest use, by the decision's key."""


class HoldoutBudget:
    def __init__(self, store: Store) -> None:
        self._store = store

    def standing_result(self, decision: str) -> GateRecord | None:
        """The result of the same decision, if it was made recently. Running it again would give it a second chance."""
        use = self._uses().latest.get(decision)
        record = use and self._result(use)
        return record if use and record and _stands(use, record) else None

    def spend(self, decision: str, held_out: Sequence[Case], move_to: Sequence[str] = ()) -> Use:
        """Counts a use, before any case is run. A decision that was cut short goes on with the use that it had.

        A move to the models `move_to` has its own count, because it asks a different question than a new prompt does.
        """
        cases = one_per_conversation(held_out)
        families = [case.split_key for case in cases]
        # Format 1 counted a question's uses with any name or address still in it.
        former = [case.conversation or digest([gist(masked(case.question, False))])[:16] for case in cases]
        if move_to:
            families = former = [digest([move_to, family])[:16] for family in families]

        def counted(found: HoldoutUses | None) -> HoldoutUses:
            old = found or self._worst_case(families)
            if (use := old.latest.get(decision)) and self._goes_on(use):
                return old
            earlier = [max(old.uses.get(key, 0) for key in keys) for keys in zip(families, former, strict=True)]
            use = Use(
                name=f"{old.tests + 1:06}_{decision}",
                started_at=now(),
                cases_by_earlier_uses={uses: earlier.count(uses) for uses in sorted(set(earlier))},
            )
            return HoldoutUses(
                tests=old.tests + 1,
                uses=old.uses | {family: uses + 1 for family, uses in zip(families, earlier, strict=True)},
                latest=old.latest | {decision: use},
            )

        return (update(self._store, _USES, HoldoutUses, counted, mend=True) or HoldoutUses()).latest[decision]

    def settle(self, use: Use, record: GateRecord) -> GateRecord:
        """Returns the result that stands, which is another process's if that one finished first."""

        def settled(old: HoldoutUses | None) -> HoldoutUses | None:
            done, uses = use.model_copy(update={"is_settled": True}), old.latest if old else {}
            latest = {decision: done if each == use else each for decision, each in uses.items()}
            return old and old.model_copy(update={"latest": latest})

        is_first = create(self._store, _key(use), record)
        update(self._store, _USES, HoldoutUses, settled, mend=True)
        return record if is_first else self._result(use) or record

    def _goes_on(self, use: Use) -> bool:
        if record := self._result(use):
            return _stands(use, record)
        return not use.is_settled and self._store.read(_key(use)) is None

    def _worst_case(self, families: Sequence[str]) -> HoldoutUses:
        """Rebuilds lost counts by assuming that every test that left a result used every case."""
        results = [name for name in self._store.names("gates") if re.fullmatch(r"[0-9]{6}_.*\.json", name)]
        tests = max([int(self._store.read(_USES) is not None), *(int(name[:6]) for name in results)])
        if not tests:
            return HoldoutUses()
        log.warning("%s is lost, so each held-out case counts as used %d times.", self._store.locate(_USES), tests)
        records = filter(None, (load_if_whole(self._store, f"gates/{name}", GateRecord) for name in results))
        tested = (trial.case.split_key for record in records for trial in record.incumbent_trials)
        return HoldoutUses(tests=tests, uses=dict.fromkeys([*families, *tested], tests))

    def _result(self, use: Use) -> GateRecord | None:
        return load_if_whole(self._store, _key(use), GateRecord)

    def _uses(self) -> HoldoutUses:
        return load_if_whole(self._store, _USES, HoldoutUses) or HoldoutUses()


def _level(cases_by_earlier_uses: dict[int, int]) -> float:
    spent = sum(count / ((uses + 1) * (uses + 2)) for uses, count in cases_by_earlier_uses.items())
    return ALLOWANCE * (spent / sum(cases_by_earlier_uses.values()))


def _stands(use: Use, record: GateRecord) -> bool:
    return not record.left_open and now() - use.started_at < RESULT_STANDS_FOR


def _key(use: Use) -> str:
    return f"gates/{use.name}.json"
