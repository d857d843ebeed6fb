"""What a gate will cost, and the largest gate that the rest of the budget pays for."""

import math
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate
from statistics import NormalDist

from burnish.cases.case import Case, one_per_conversation
from burnish.cases.guards import ENOUGH_HELD_OUT
from burnish.core.errors import BudgetError
from burnish.cycle.outlook import Outlook
from burnish.cycle.rates import QUESTION, SHARE_GRADED, STEP, WHOLE, WRITE, Cost, Rates, kind_of, total
from burnish.cycle.records import GateSize
from burnish.gate.cases import MAX_HELD_OUT_CASES, GateCases
from burnish.gate.decision import FEWEST_CASES_THAT_CAN_WIN
from burnish.optimize.lab import PAIRS_PER_LOOK
from burnish.scoring.declining import must_refuse

# A gate is not made smaller than this to fit a budget.
_FEWEST_CONVERSATIONS = 30
# With long conversations, the minimum is however many hold this many steps, but still enough to win.
_ENOUGH_STEPS = 90
_FEWEST_LONG_CONVERSATIONS = 2 * FEWEST_CASES_THAT_CAN_WIN
# The share of the remaining budget that the search leaves for the gate, which also gets what goes unused.
_SHARE_RESERVED = 2 / 3
# A margin, because calls in flight take a search past its share and the measured price of a call drifts.
_ROOM_FOR_THE_SMALLEST_GATE = 1.1
_FLOORS = range(ENOUGH_HELD_OUT, 0, -1)

# Round guesses at what no record shows before a cycle.
_SHARE_FIXED = 0.8
_SHARE_OF_A_LUCKY_GATE = 0.85
_SHARE_OF_WRITES_FOLLOWED_UP = 0.25
_SHARE_OF_CONVERSATIONS_THAT_WRITE = 0.5
# The share of cases not yet written that will fall in a small category, and so need a guard or every repeat.
_SHARE_IN_SMALL_CATEGORIES = 0.15
_CONVERSATIONS_THAT_NEED_NO_GUARD = 3


@dataclass(frozen=True)
class GateBudget:
    rates: Rates

    def gate(
        self, cases: GateCases, outlook: Outlook | None = None, runs_a_case: float | None = None, unwritten: int = 0
    ) -> Cost:
        """The gate's expected cost. With no `outlook`, the worst case: every repeat, and a verdict on each run."""
        rates = self.rates
        config, repeats = rates.project.config, rates.repeats
        unwritten = min(outlook.unwritten, MAX_HELD_OUT_CASES - len(cases.held_out)) if outlook else unwritten
        if runs_a_case is None:
            runs_a_case = self._runs_a_case(cases, outlook) if outlook and not rates.move_to else repeats
        in_full = {case.id for case in cases.unguarded}
        held_out = {case.id for case in cases.held_out}

        runs = dict.fromkeys((STEP, WRITE, QUESTION, WHOLE), 0.0)
        for case in cases.compared:
            usual = runs_a_case if case.id in held_out or rates.move_to else 1
            share = 1 if case.id in in_full or must_refuse(case) else _chance_of_a_write(case)
            runs[kind_of(case)] += usual + share * (repeats - usual)
        for case in _guards_in_need(cases):
            runs[kind_of(case)] += repeats
        is_whole = config.has_multi_turn_traffic
        share = _SHARE_OF_CONVERSATIONS_THAT_WRITE if is_whole else _SHARE_IN_SMALL_CATEGORIES
        runs[WHOLE if is_whole else QUESTION] += unwritten * (runs_a_case + share * (repeats - runs_a_case))
        runs[STEP if is_whole else QUESTION] += unwritten * _SHARE_IN_SMALL_CATEGORIES * repeats

        played = sum(case.is_conversation for case in cases.held_out) + unwritten * is_whole
        conversations = len(one_per_conversation(cases.held_out)) + unwritten
        confirming = max(min(config.whole_conversations, conversations) - played, 0) if config.sandbox else 0
        runs[WHOLE] += confirming
        reused = min(outlook.reused, len(held_out) + unwritten) if outlook and not rates.move_to else 0
        spared = {WHOLE: min(reused, played), QUESTION: max(reused - played, 0)}
        live = {kind: max(count - spared.get(kind, 0), 0) for kind, count in runs.items()}
        for case in cases.pinned:
            runs[kind_of(case)] += repeats
        runs[QUESTION] += len(rates.project.contracts)

        asking = _SHARE_OF_WRITES_FOLLOWED_UP * runs[WRITE] * rates.has_hosted_judge
        costs = [rates.calls(rates.teacher, confirming), rates.calls(rates.user, asking), rates.runs(asking, STEP)]
        # The candidate's runs are taken to be longer, because a repair often adds a lookup.
        longer = rates.lengths.at_least(rates.usual_lengths)
        for arm, model, lengths in ((live, None, rates.lengths if outlook else longer), (runs, rates.move_to, longer)):
            for kind, count in arm.items():
                # A write's grade serves its repeats too, since only prose differs from run to run.
                graded = {WHOLE: 1, WRITE: SHARE_GRADED / repeats}.get(kind, SHARE_GRADED)
                costs.append(rates.runs(count, kind, model, graded if outlook else 1, lengths))
        return total(costs)

    def require_enough_to_search(self, cases: GateCases) -> None:
        if not self._is_left(needed := self.room_to_decide(cases)):
            raise self._refusal("No candidate was looked for", needed)

    def reserve(self, cases: GateCases) -> Cost:
        """What the search must leave for the gate."""
        least = self._room_for_the_smallest_gate(cases)
        if not (size := self._largest(cases, _SHARE_RESERVED)):
            return least
        gate = self._set_aside(cases.newest(size.conversations, size.per_category))
        can_search = self._is_left(total([self._short_search(cases), gate]))
        return gate if can_search and gate.model_calls > least.model_calls else least

    def fitted(self, cases: GateCases) -> GateSize:
        """The largest gate that fits. Raises BudgetError if none does: an unfinished gate still wears its cases."""
        if not (size := self._largest(cases)):
            raise self._refusal("The candidate was not tested", self._set_aside(self._smallest(cases)))
        estimate = self.gate(cases.newest(size.conversations, size.per_category))
        return size.model_copy(update={"model_calls": estimate.model_calls})

    def room_to_decide(self, cases: GateCases, unwritten: int = 0, search_calls: int = 0) -> Cost:
        short = self._short_search(cases)
        search = total([short], max(search_calls / short.model_calls, 1))
        return total([search, self._room_for_the_smallest_gate(cases, unwritten)])

    def shortest_way(self, outlook: Outlook) -> Cost:
        gate = self.gate(self._smallest(outlook.cases), outlook, self.rates.repeats if self.rates.move_to else 1)
        return total([self._short_search(outlook.cases), gate], _SHARE_OF_A_LUCKY_GATE)

    def _is_left(self, cost: Cost) -> bool:
        budget, meter = self.rates.project.config.budget, self.rates.project.meter
        has_calls = meter.model_calls + cost.model_calls <= budget.max_model_calls
        return has_calls and meter.usd + cost.usd <= (budget.max_usd or math.inf)

    def _refusal(self, skipped: str, needed: Cost) -> BudgetError:
        meter = self.rates.project.meter
        return BudgetError(
            f"{skipped}, because the budget would not pay for its gate. The cycle has taken "
            f"{meter.model_calls} calls and ${meter.usd:.2f}, and a decision needs room for {needed.model_calls} "
            f"more and ${needed.usd:.2f}. Raise budget.max_model_calls or budget.max_usd."
        )

    def _largest(self, cases: GateCases, share: float = 1) -> GateSize | None:
        """The largest gate that `share` of the remaining budget covers. Cases for each category are cut last."""

        def fits(conversations: int, floor: int) -> bool:
            return self._is_left(total([self._set_aside(cases.newest(conversations, floor))], 1 / share))

        fewest = _fewest_conversations(cases)
        if not (floor := next((each for each in _FLOORS if fits(fewest, each)), 0)):
            return None
        sizes = range(fewest + 1, len(one_per_conversation(cases.held_out)) + 1)
        more = bisect_left(sizes, True, key=lambda size: not fits(size, floor))
        return GateSize(conversations=fewest + more, per_category=floor)

    def _smallest(self, cases: GateCases) -> GateCases:
        """The cheapest gate. Each floor is tried, because a category with few cases runs its guards too."""
        fewest = _fewest_conversations(cases)
        choices = (cases.newest(fewest, floor) for floor in _FLOORS)
        return min(choices, key=lambda each: self.gate(each).model_calls)

    def _set_aside(self, cases: GateCases, unwritten: int = 0) -> Cost:
        return total([self.gate(cases, unwritten=unwritten)], self.rates.precedent.gate_overrun)

    def _room_for_the_smallest_gate(self, cases: GateCases, unwritten: int = 0) -> Cost:
        lacking = max(_FEWEST_CONVERSATIONS - len(one_per_conversation(cases.held_out)), 0)
        return total([self._set_aside(self._smallest(cases), min(unwritten, lacking))], _ROOM_FOR_THE_SMALLEST_GATE)

    def _short_search(self, cases: GateCases) -> Cost:
        return self.rates.runs(2 * PAIRS_PER_LOOK + len(cases.pinned), STEP)

    def _runs_a_case(self, cases: GateCases, outlook: Outlook) -> float:
        """The expected runs of a case. The gate stops after one run of each, if the candidate has won enough."""
        wins = (len(one_per_conversation(cases.held_out)) + outlook.unwritten) * outlook.failing_share * _SHARE_FIXED
        is_close = NormalDist(wins, math.sqrt(wins / 2) or 1).cdf(FEWEST_CASES_THAT_CAN_WIN + 0.5)
        return 1 + is_close * (self.rates.repeats - 1)


def _fewest_conversations(cases: GateCases) -> int:
    steps = Counter(case.evidence_key for case in reversed(cases.held_out))
    enough = bisect_left(list(accumulate(steps.values())), _ENOUGH_STEPS) + 1
    return min(max(enough, _FEWEST_LONG_CONVERSATIONS), _FEWEST_CONVERSATIONS)


def _chance_of_a_write(case: Case) -> float:
    """A case in which either prompt writes gets every repeat."""
    return {WRITE: 1, WHOLE: _SHARE_OF_CONVERSATIONS_THAT_WRITE}.get(kind_of(case), 0)


def _guards_in_need(cases: GateCases) -> list[Case]:
    sizes = Counter(category for category, _ in {(case.category, case.evidence_key) for case in cases.compared})
    return [case for case in cases.guards if sizes[case.category] < _CONVERSATIONS_THAT_NEED_NO_GUARD]
