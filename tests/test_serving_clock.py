"""How soon a served agent follows its store, on a clock that only the test moves."""

import asyncio
import threading
from datetime import timedelta
from types import SimpleNamespace

import pytest

from burnish.agents import serving
from burnish.agents.serving import Canary, Offer, Prompt, ServedPrompt
from burnish.core.records import now


class Stage:
    """A read sees the store as it was at its start. In an outage it fails, or hangs until it is let go."""

    def __init__(self):
        self.now, self.offer, self.outage = 0.0, Offer(Prompt(2, "Two.")), None
        self.let_go, self.hung = threading.Event(), []
        self.served = ServedPrompt(self.read)

    def read(self):
        offer, outage = self.offer, self.outage
        if outage == "fails":
            raise OSError("The store is down.")
        if outage == "hangs":
            self.hung.append(threading.current_thread())
            self.let_go.wait()
        return offer

    def turn(self, at):
        self.now = at
        return asyncio.run(self.served.for_session("s")).version

    def end_hung_reads(self):
        self.let_go.set()
        for thread in self.hung:
            thread.join()


@pytest.fixture
def stage(monkeypatch):
    stage = Stage()

    async def wait_for(finished, seconds):
        """A read that has hung takes all of the wait, and any other takes none."""
        while not finished.done():
            if stage.outage == "hangs" and len(stage.hung) == stage.served._reads_under_way:
                raise TimeoutError
            await asyncio.sleep(0.001)

    monkeypatch.setattr(serving, "time", SimpleNamespace(monotonic=lambda: stage.now))
    monkeypatch.setattr(serving, "asyncio", SimpleNamespace(wait_for=wait_for, wrap_future=asyncio.wrap_future))
    yield stage
    stage.end_hung_reads()


@pytest.mark.parametrize("outage", ["fails", "hangs"])
@pytest.mark.parametrize("recovery", [5, 9, 10, 12, 40])
@pytest.mark.parametrize("between_turns", [1, 5])
def test_a_rollback_is_served_five_seconds_after_the_store_recovers(stage, outage, recovery, between_turns):
    assert stage.turn(0) == 2
    stage.outage = outage
    assert {stage.turn(at) for at in range(5, recovery + 1, between_turns)} == {2}

    stage.offer, stage.outage = Offer(Prompt(1, "One.")), None
    for at in range(recovery + 1, recovery + 5, between_turns):
        stage.turn(at)
    assert stage.turn(recovery + 5) == 1

    stage.end_hung_reads()
    assert stage.turn(recovery + 5) == 1, "a read from before the rollback came back late"


def test_a_slow_read_does_not_make_a_canary_look_fresh(stage):
    stage.offer = Offer(Prompt(1, "One."), Canary(Prompt(2, "Two."), 1, now() + timedelta(hours=1)))
    assert stage.turn(0) == 2
    stage.outage = "hangs"
    assert stage.turn(5) == 2

    stage.now, stage.outage = 70, "fails"
    stage.end_hung_reads()
    assert stage.turn(70) == 1


def test_reads_that_never_end_take_a_bounded_number_of_threads(stage):
    stage.turn(0)
    stage.outage = "hangs"
    assert {stage.turn(at) for at in range(5, 1000, 5)} == {2}
    assert len(stage.hung) == serving.MAX_READS_UNDER_WAY
