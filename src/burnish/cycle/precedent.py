"""What this project's latest cycles on the same models have measured."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from burnish.core.records import Stored
from burnish.core.session import Session
from burnish.core.spending import Spending
from burnish.core.store import Store
from burnish.cycle.journal import RESULT, Journal, cycle_ids
from burnish.cycle.records import CycleResult, GateSize, Sessions

MODELS = "models"
GATE_SIZE = "gate_size"
_CYCLES_SEARCHED = 30
_CYCLES_USED = 5
_FEWEST_CALLS_FOR_A_PRICE = 20
# An unfinished gate is assumed to need this multiple of what it had spent.
_WHOLE_OF_AN_UNFINISHED_GATE = 1.5
# The search's steps, as the local driver and the Google Cloud driver name them.
_SEARCH_STEPS = ("teach", "optimize", "teacher", "optimizer")


class Models(Stored):
    """The models that a cycle used. Its measurements are reused only for a cycle on the same models."""

    names: list[str]


@dataclass(frozen=True)
class Precedent:
    store: Store
    models: Models

    @cached_property
    def _cycles(self) -> list[tuple[Journal, CycleResult | None]]:
        """Recent cycles on the same models, newest first. An unfinished one has no result."""
        journals = (Journal(self.store, each) for each in reversed(cycle_ids(self.store)[-_CYCLES_SEARCHED:]))
        alike = (journal for journal in journals if journal.read_if_whole(MODELS, Models) == self.models)
        return [(journal, journal.read_if_whole(RESULT, CycleResult)) for journal in islice(alike, _CYCLES_USED)]

    @cached_property
    def usd_per_call(self) -> float | None:
        spent = Spending()
        for journal, result in self._cycles:
            spent += Spending(result.model_calls, usd=result.usd) if result else journal.ledger.total()
        return spent.usd / spent.model_calls if spent.model_calls >= _FEWEST_CALLS_FOR_A_PRICE else None

    @property
    def search_calls(self) -> list[int]:
        """The calls from the diagnosis to the finalist, for each cycle that reached the gate."""
        steps = [_calls_by_step(journal, result) for journal, result in self._cycles if result and journal.has("gate")]
        return [_search_calls(each) for each in steps if each]

    @property
    def unfinished_search_calls(self) -> int:
        """The last cycle's search calls, if it overran its budget. The next cycle needs room for as many."""
        for journal, result in self._cycles[:1]:
            if not (result or journal.has("gate")) and (self.gate_overrun > 1 or not journal.has(GATE_SIZE)):
                return _search_calls(journal.ledger.calls_by_step())
        return 0

    @cached_property
    def gate_overrun(self) -> float:
        """The most that a gate has taken, as a multiple of its estimate for every repeat. It is at least 1."""
        overruns = [1.0]
        for journal, result in self._cycles:
            if (size := journal.read_if_whole(GATE_SIZE, GateSize)) and size.model_calls:
                whole = 1 if result or journal.has("gate") else _WHOLE_OF_AN_UNFINISHED_GATE
                overruns.append(whole * _calls_by_step(journal, result).get("gate", 0) / size.model_calls)
        return max(overruns)

    @property
    def failing_share(self) -> float | None:
        """The share of sessions that failed under the prompt that the last finished cycle left live."""
        if not (result := next((result for _, result in self._cycles if result), None)):
            return None
        quality = result.quality_after if result.outcome == "promoted" else result.quality_before
        return None if quality is None else 1 - quality

    @property
    def sessions(self) -> list[Session]:
        records = (journal.read_if_whole("sessions", Sessions) for journal, _ in self._cycles)
        return next((record.sessions for record in records if record), [])


def _calls_by_step(journal: Journal, result: CycleResult | None) -> dict[str, int]:
    return (result and result.calls_by_stage) or journal.ledger.calls_by_step()


def _search_calls(calls_by_step: dict[str, int]) -> int:
    return sum(calls_by_step.get(step, 0) for step in _SEARCH_STEPS)
