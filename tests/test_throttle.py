"""Adapting to a quota: the throttle on a simulated clock, then the real clients against a server on loopback."""

import asyncio
import json
import threading
import time
from datetime import timedelta
from email.utils import format_datetime

import httpx
import pytest
import test_hosted_models
from google.genai.errors import APIError
from test_hosted_models import VERDICT, Gemini, OpenAi, judge
from test_pydantic_ai_hosted import AGENT

from burnish.core.concurrency import map_limited
from burnish.core.records import now
from burnish.models import throttle as throttling
from burnish.models.clock import RunClock
from burnish.models.http_errors import retry_after
from burnish.models.throttle import PATIENCE_SECONDS, Throttle
from conftest import error_of

api, server = test_hosted_models.api, test_hosted_models.server


def simulate(main):
    """Runs on a loop whose clock jumps to the next timer."""
    with asyncio.Runner() as runner:
        loop, seconds = runner.get_loop(), [0.0]
        select = loop._selector.select

        def jump(timeout):
            assert timeout is not None, "every task waits for another"
            seconds[0] += timeout
            return select(0)

        loop.time, loop._selector.select = lambda: seconds[0], jump
        try:
            return runner.run(main)
        finally:
            loop._selector.select = select


def clock():
    return asyncio.get_running_loop().time()


def error(status=429, after=None, message=""):
    response = httpx.Response(status, headers={} if after is None else {"Retry-After": str(after)})
    return APIError(status, {"error": {"message": message}}, response)


class Service:
    """Each reply takes a second. `refusal` gives the error for a call that arrives now, if any."""

    def __init__(self, refusal):
        self.refusal, self.throttle = refusal, Throttle("model")
        self.in_flight, self.taken, self.refused, self.loads = 0, [], [], []

    async def request(self):
        if refusal := self.refusal(self):
            self.refused.append(clock())
            await asyncio.sleep(0.01)
            raise refusal
        self.in_flight += 1
        self.taken.append(clock())
        self.loads.append(self.in_flight)
        await asyncio.sleep(1)
        self.in_flight -= 1
        return True

    async def ask(self, calls):
        assert all(await map_limited(lambda _: self.throttle.send(self.request), range(calls), 32, ""))
        return clock()


@pytest.mark.parametrize("capacity", [1, 3, 12, 31])
@pytest.mark.parametrize("after", [None, 2])
def test_calls_settle_at_what_the_service_takes(capacity, after):
    service = Service(lambda it: it.in_flight >= capacity and error(after=after))
    assert simulate(service.ask(300)) < 1.3 * 300 / capacity + 3
    assert len(service.refused) <= 32 + 300 / capacity


def test_the_limit_grows_back_once_the_quota_does():
    service = Service(lambda it: clock() < 10 and it.in_flight >= 2 and error())
    simulate(service.ask(700))
    assert max(service.loads[-64:]) == 32


@pytest.mark.parametrize("says_when", [True, False])
def test_a_quota_by_the_minute_is_used_up_and_loses_no_call(says_when):
    def refusal(it):
        used = sum(at // 60 == clock() // 60 for at in it.taken)
        return used >= 100 and error(after=60 - clock() % 60 if says_when else None)

    service = Service(refusal)
    assert simulate(service.ask(500)) < 5 * 60
    assert len(service.refused) < 200


def test_nothing_is_sent_before_retry_after():
    service = Service(lambda _: clock() < 1 and error(after=200))
    simulate(service.ask(40))
    assert min(service.taken) >= 200


@pytest.mark.parametrize(
    ("refusal", "attempts", "requests", "seconds"),
    [
        (error(), 1, range(9, 20), range(PATIENCE_SECONDS, PATIENCE_SECONDS + 16)),
        (error(after=3600), 5, [1], [0]),
        (error(message="insufficient_quota"), 5, [1], [0]),
        (error(message="GenerateRequestsPerDayPerProjectPerModel"), 5, [1], [0]),
        (error(503), 5, [5], range(7, 16)),
        (error(503, after=20), 2, [2], [20]),
        (error(400), 5, [1], [0]),
    ],
)
def test_when_a_call_gives_up(refusal, attempts, requests, seconds, monkeypatch):
    monkeypatch.setattr(throttling, "ATTEMPTS", attempts)
    service = Service(lambda _: refusal)
    with pytest.raises(APIError):
        simulate(service.ask(1))
    assert len(service.refused) in requests
    assert int(service.refused[-1]) in seconds


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("0.5", 0.5), ("soon", None), ("-1", None), ("nan", None)])
def test_retry_after_in_seconds(header, seconds):
    assert retry_after(error(after=header)) == seconds


def test_retry_after_as_a_date():
    date = format_datetime(now() + timedelta(hours=1), usegmt=True)
    assert retry_after(error(after=date)) == pytest.approx(3600, abs=60)


def test_waiting_for_a_quota_is_neither_latency_nor_a_timeout():
    service = Service(lambda _: clock() < 1 and error(after=200))

    async def run():
        own = RunClock()
        with pytest.raises(TimeoutError):
            async with own.limited_to(10):
                await service.throttle.send(service.request)
                assert (clock(), own.seconds) == pytest.approx((201, 1), abs=0.1)
                await asyncio.sleep(100)
        assert clock() == pytest.approx(210, abs=0.1)

    simulate(run())


def one_at_a_time(api):
    slot = threading.Lock()

    def reply(body):
        if not slot.acquire(blocking=False):
            return 429
        time.sleep(0.02)
        slot.release()
        if "first_step_to_grade" in body:
            return api.text(VERDICT)
        return api.text("Floor 4.") if "on floor 4" in body else api.call("search_kb", {"topic": "printer"})

    return reply


def test_a_tight_quota_leaves_no_run_or_verdict_unscored(api, server, desk, monkeypatch):
    monkeypatch.setattr("burnish.models.throttle.ATTEMPTS", 1)
    desk.configure(concurrency=12, embedding_model_id="words")
    server.replies += [*[429] * 12, one_at_a_time(api)]
    cycle = desk.cycle([f"Which printer is number {n}?" for n in range(12)], "--eval-only")

    quality = json.loads((desk.folder / cycle["report_dir"] / "quality.json").read_text())
    assert (quality["scored"], quality["quality"], cycle["model_calls"]) == (12, 1, 36)


def test_a_pydantic_ai_agents_own_client_outlasts_its_retries(server, desk, monkeypatch):
    own = OpenAi()
    for name, value in own.environment(server.url).items():
        monkeypatch.setenv(name, value)
    desk.use_agent(AGENT)
    desk.configure(judge_model_id=None, embedding_model_id="words")
    server.headers = {"Retry-After": "0.01"}
    turn = [own.call("search_kb", {"topic": "printer"}), own.text("Floor 4.")]
    server.replies += [*[429] * 4, *turn, *[429] * 4, own.text(VERDICT)]
    assert desk.cycle(["Which printer?"], "--eval-only")["quality_before"] == 1


@pytest.mark.parametrize("where", ["header", "body"])
def test_each_client_passes_on_how_long_to_wait(api, server, desk, monkeypatch, where):
    if where == "body" and not isinstance(api, Gemini):
        server.error = {"message": "From Gemini: {'retryDelay': '42s'}"}
    elif where == "body":
        server.error["details"] = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "42s"}]
    else:
        server.headers = {"Retry-After": "42"}
    asked = []
    monkeypatch.setattr(throttling, "retry_after", lambda refusal: asked.append(retry_after(refusal)))
    server.replies += [429, api.text(VERDICT)]
    assert (judge(desk)["quality"], asked) == (1, [42])


def test_an_empty_account_is_not_waited_for(api, server, monkeypatch):
    monkeypatch.setattr(throttling, "PATIENCE_SECONDS", 1)
    server.error = {"message": "You exceeded your current quota.", "type": "insufficient_quota"}
    server.replies.append(429)
    assert "exceeded your current quota" in error_of("run", "Hi", code=3)
    assert len(server.requests) == 1


def test_litellm_is_tried_again_after_a_server_error(server, desk, monkeypatch):
    for name, value in OpenAi.environment(server.url).items():
        monkeypatch.setenv(name, value)
    desk.configure(judge_model_id=OpenAi.model)
    server.replies += [500, 502, 503, 504, OpenAi().text(VERDICT)]
    assert judge(desk)["quality"] == 1
