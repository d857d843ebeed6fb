import asyncio
from contextlib import suppress
from datetime import timedelta

import pytest
from google.genai.errors import APIError
from hypothesis import given
from hypothesis import strategies as st

from burnish.core.concurrency import map_limited
from burnish.core.config import Budget
from burnish.core.errors import BudgetError, OutOfTime
from burnish.core.records import now
from burnish.core.spending import Ledger
from burnish.cycle.checkpoint import CheckpointMeter, UnattendedMeter
from burnish.models.meter import RefusedRequest


class MemoryStore:
    def __init__(self):
        self.data = {}

    def read(self, key):
        return self.data.get(key)

    def swap(self, key, expected, data):
        if self.data.get(key) != expected:
            return False
        self.data[key] = data
        return True

    def names(self, folder):
        return sorted(key.removeprefix(f"{folder}/") for key in self.data if key.startswith(folder))

    def locate(self, key):
        return key


def meter_of(store, kind=CheckpointMeter, cycle="cycle", **budget):
    return kind(Budget(**budget), Ledger(store, cycle))


def finish(store, keys, limit, paid, step="gate", **settings):
    """Runs a step that is out of time from the start, until it is through. Gives its results and its calls."""

    async def stage(meter):
        async def pay(key):
            meter.charge()
            meter.succeeded("openai/gpt-4o", 400_000, 0)
            for _ in range(key):
                await asyncio.sleep(0)
            paid.append(key)
            return len(paid)

        return await map_limited(lambda key: meter.once(key, int, lambda: pay(key)), keys, limit, "")

    for calls in range(1, len(keys) + 2):
        with suppress(OutOfTime), meter_of(store, **settings).step(step, seconds=0) as meter:
            return asyncio.run(stage(meter)), calls
    raise AssertionError("a call made no progress")


@given(st.lists(st.integers(0, 4), max_size=12), st.integers(1, 4))
def test_a_continued_step_pays_once_for_each_run_and_repeats_stay_apart(keys, limit):
    store, paid = MemoryStore(), []
    results, calls = finish(store, keys, limit, paid)

    assert sorted(paid) == sorted(keys)
    assert [paid[number - 1] for number in results] == keys
    assert len(set(results)) == len(keys)
    assert calls >= len(keys) / limit
    assert meter_of(store).model_calls == len(keys)


def test_the_budget_covers_all_of_a_cycles_steps():
    store, paid = MemoryStore(), []
    finish(store, [1, 2, 3], 1, paid, "teacher", max_model_calls=5)
    with pytest.raises(BudgetError):
        finish(store, [1, 2, 3], 1, paid, "gate", max_model_calls=5)
    assert len(paid) == 5


def test_dollars_add_up_over_steps_at_the_models_list_price():
    store, paid = MemoryStore(), []
    finish(store, [1, 2], 1, paid, "teacher", max_usd=2.5)
    assert meter_of(store).usd == pytest.approx(2)
    with pytest.raises(BudgetError, match="max_usd"):
        finish(store, [1, 2], 1, paid, "gate", max_usd=2.5)
    assert len(paid) == 3


@pytest.mark.parametrize("cap", [{"max_model_calls_per_day": 4}, {"max_usd_per_day": 3.5}])
def test_the_daily_cap_covers_all_cycles_and_ends_at_midnight(cap, monkeypatch):
    store, paid = MemoryStore(), []
    finish(store, [1, 2, 3], 1, paid, kind=UnattendedMeter, cycle="first", **cap)
    with pytest.raises(BudgetError, match="Today's budget"):
        finish(store, [1, 2, 3], 1, paid, kind=UnattendedMeter, cycle="second", **cap)
    assert len(paid) == 4

    monkeypatch.setattr("burnish.core.spending.now", lambda: now() + timedelta(days=1))
    finish(store, [1, 2, 3], 1, paid, kind=UnattendedMeter, cycle="second", **cap)
    assert len(paid) == 6


def test_refused_requests_in_a_continued_step_are_no_outage():
    store = MemoryStore()
    finish(store, [1], 1, [])
    with meter_of(store).step("gate") as meter:
        assert {type(meter.failed("model", APIError(400, {}))) for _ in range(10)} == {RefusedRequest}
