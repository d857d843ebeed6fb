"""Slow work must leave the event loop free. Each test would wait in vain, and fail, if that work ran on the loop."""

import asyncio
import json
import signal
import threading
from dataclasses import replace

import pytest
from test_checkpoint import MemoryStore, meter_of

import scripted
from burnish.cases.case import Case
from burnish.core.concurrency import map_limited, wait_for
from burnish.core.errors import InputError
from burnish.privacy import Redactor
from burnish.wiring.project import Project

WAIT = 20


class SlowStore(MemoryStore):
    """A write lasts until the test lets it end."""

    def __init__(self):
        super().__init__()
        self.writing, self.may_end = threading.Event(), threading.Event()

    def swap(self, key, expected, data):
        self.writing.set()
        assert self.may_end.wait(WAIT)
        return super().swap(key, expected, data)

    def saved(self):
        return [value for data in list(self.data.values()) for value in json.loads(data)["results"].values()]


def paying(meter, number, then=lambda: None):
    async def pay():
        meter.charge()
        then()
        return number

    return meter.once(number, int, pay)


def test_results_that_come_during_a_write_share_the_next_and_each_is_saved_before_its_job_goes_on():
    store = SlowStore()

    async def stage(meter):
        async def job(number):
            while number and not store.writing.is_set():
                await asyncio.sleep(0.001)
            await paying(meter, number, lambda: meter.model_calls == 8 and loop.call_soon(store.may_end.set))
            assert number in store.saved()

        loop = asyncio.get_running_loop()
        await map_limited(job, range(8), 8, "")

    with meter_of(store).step("gate") as meter:
        asyncio.run(stage(meter))
    assert (len(store.data), sorted(store.saved()), meter_of(store).model_calls) == (2, list(range(8)), 8)


def test_an_interruption_during_a_write_loses_nothing_and_counts_nothing_twice():
    store = SlowStore()

    async def stage(meter):
        jobs = [asyncio.create_task(paying(meter, 0))]
        await asyncio.to_thread(store.writing.wait, WAIT)
        jobs.append(asyncio.create_task(paying(meter, 1)))
        await asyncio.sleep(0)
        for job in jobs:
            job.cancel()
        await asyncio.wait(jobs)
        store.may_end.set()

    with meter_of(store).step("gate") as meter:
        asyncio.run(stage(meter))
    assert (sorted(store.saved()), meter_of(store).model_calls) == ([0, 1], 2)


def test_a_failed_write_ends_the_step_and_is_made_again():
    class Flaky(MemoryStore):
        def swap(self, *_):
            self.swap = super().swap
            raise OSError("The disk is full.")

    store = Flaky()
    with pytest.raises(OSError, match="full"), meter_of(store).step("gate") as meter:
        asyncio.run(paying(meter, 7))
    assert meter_of(store).model_calls == 1


def run(desk, count, **changes):
    desk.configure(concurrency=count)
    runner = replace(Project.open(desk.folder / "config.json").runner, **changes)
    cases = [Case(question=f"Where is printer {number}?") for number in range(count)]
    return asyncio.run(runner.run(scripted.GOOD, cases, ""))


TOOL = '''
import threading, scripted
everyone = threading.Barrier({count}, timeout={wait})
def search_kb(topic: str) -> dict:
    """Finds the article on a topic."""
    everyone.wait()
    return {{"article": threading.current_thread().name}}
def create_agent(prompt):
    return scripted.create_agent(prompt).clone(update={{"tools": [search_kb]}})
'''


def test_32_runs_can_be_inside_a_synchronous_tool_at_once(desk):
    desk.use_agent(TOOL.format(count=32, wait=WAIT))
    assert [[call.error for call in session.tool_calls] for session in run(desk, 32)] == [[None]] * 32


def test_with_a_concurrency_of_one_a_tool_stays_in_the_thread_that_imported_it(desk):
    desk.use_agent(TOOL.format(count=1, wait=WAIT))
    assert run(desk, 1)[0].tool_calls[0].result == {"article": threading.current_thread().name}


SQLITE_TOOL = '''
import functools, sqlite3, scripted
connection = functools.cache(lambda: sqlite3.connect(":memory:"))
{opening}
def search_kb(topic: str) -> dict:
    """Finds the article on a topic."""
    try:
        return {{"article": connection().execute("select 'Floor 4.'").fetchone()[0]}}
    except Exception as error:
        {handling}
def create_agent(prompt):
    return scripted.create_agent(prompt).clone(update={{"tools": [search_kb]}})
'''


@pytest.mark.parametrize("handling", ["raise", "return {'article': f'Sorry: {error}'}"])
def test_a_tool_that_shares_a_sqlite_connection_works_at_any_concurrency(desk, handling):
    desk.use_agent(SQLITE_TOOL.format(opening="connection()", handling=handling))
    assert [session.turns[-1].answer for session in run(desk, 8)] == ["Floor 4."] * 8


def test_a_tool_that_works_only_in_some_other_thread_stops_the_command(desk):
    opening = "import threading; thread = threading.Thread(target=connection); thread.start(); thread.join()"
    desk.use_agent(SQLITE_TOOL.format(opening=opening, handling="raise"))
    with pytest.raises(InputError, match="search_kb works in one thread only"):
        run(desk, 8, thread_bound_tools={"search_kb"})


def test_one_runs_redaction_does_not_hold_up_another(desk):
    both = threading.Barrier(2, timeout=WAIT)

    class Slow(Redactor):
        def session(self, session):
            both.wait()
            return super().session(session)

    assert [session.complete for session in run(desk, 2, redactor=Slow())] == [True, True]


def test_ctrl_c_is_still_an_interrupt_after_a_job_has_failed():
    async def fail(_):
        await asyncio.sleep(0.05)
        raise InputError("No.")

    async def work():
        with pytest.raises(InputError):
            await map_limited(fail, [1], 1, "Failing")
        signal.raise_signal(signal.SIGINT)
        await asyncio.sleep(WAIT)

    # A test run in the background inherits a SIGINT that is ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            wait_for(work())
    finally:
        signal.signal(signal.SIGINT, before)
