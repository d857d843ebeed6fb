"""Each real client, against a server on loopback that goes silent or drops the connection."""

import asyncio
import json
import socket
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from google.adk.models.google_llm import Gemini as AdkGemini
from google.genai import types
from test_embedders import reply_to
from test_hosted_models import Gemini, OpenAi
from test_throttle import simulate

from burnish.cases.clustering import choose_embedder, hosted
from burnish.core.records import Record
from burnish.models import throttle
from burnish.models.blocking import send_blocking
from burnish.models.calls import Caller
from burnish.models.clock import RunClock
from burnish.models.http_errors import may_pass
from burnish.models.meter import Meter, ModelFailure
from burnish.models.resolve import resolve_model
from conftest import error_of

SILENCES = ("no reply", "no body", "a trickle")
DROPS = ("closed", "reset", "half a body")


class Reply(Record):
    word: str


class Faulty(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests += 1
        fault = self.server.faults.pop(0) if self.server.faults else None
        if "mbed" in self.path:
            reply = reply_to(self.path, request, lambda texts: [[1.0, 2.0]] * len(texts))
        else:
            reply = (Gemini() if "generateContent" in self.path else OpenAi()).text('{"word": "hello"}')
        body = json.dumps(reply).encode()
        if fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()
        if fault not in ("no reply", "closed", "reset"):
            self.send_response(fault if isinstance(fault, int) else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(10**6 if fault in SILENCES else len(body)))
            self.end_headers()
            self.wfile.write(b"" if fault in SILENCES else body[:9] if fault == "half a body" else body)
        while fault in SILENCES and not self.server.over.wait(0.02):
            self.wfile.write(b" " if fault == "a trickle" else b"")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(throttle, "FIRST_DELAY_SECONDS", 0.001)
    with ThreadingHTTPServer(("127.0.0.1", 0), Faulty) as server:
        server.faults, server.requests, server.over = [], 0, threading.Event()
        url = f"http://127.0.0.1:{server.server_port}"
        for name, value in (Gemini.environment(url) | OpenAi.environment(url)).items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()


def asking(model):
    return lambda: asyncio.run(Caller(model, Meter()).ask("Greet.", "Hi.", Reply)).word == "hello"


def embedding(name):
    return lambda: choose_embedder(name, None).embed(["Hi."]).shape == (1, 2)


def pydantic_ai(name):
    from pydantic_ai.models import infer_model

    from burnish.models.pydantic_ai.borrowed import BorrowedLlm
    from burnish.models.pydantic_ai.throttled import ThrottledModel

    model = infer_model(name)
    # Or OpenAI's client would hide whether Burnish tries again.
    model.client.max_retries = 0
    return asking(BorrowedLlm.of(ThrottledModel(model)))


def without_aiohttp(monkeypatch):
    monkeypatch.setattr("google.genai._api_client.has_aiohttp", False)
    return asking(resolve_model(Gemini.model))


CLIENTS = {
    "gemini": lambda _: asking(resolve_model(Gemini.model)),
    "gemini on httpx": without_aiohttp,
    "litellm": lambda _: asking(resolve_model(OpenAi.model)),
    "pydantic ai": lambda _: pydantic_ai("openai-chat:own-model"),
    "gemini embeddings": lambda _: embedding("gemini-embedding-001"),
    "litellm embeddings": lambda _: embedding("openai/text-embedding-3-small"),
}


@pytest.fixture(params=CLIENTS)
def call(request, server, monkeypatch):
    """It has made one call, so that its imports are not timed."""
    call = CLIENTS[request.param](monkeypatch)
    assert call()
    server.requests, call.name = 0, request.param
    return call


@pytest.mark.parametrize("fault", [*DROPS, 408, 504])
def test_a_dropped_connection_or_a_servers_timeout_is_tried_five_times(call, server, fault):
    server.faults = [fault] * 4
    assert (call(), server.requests) == (True, 5)


def test_a_connection_that_always_drops_fails_the_call(call, server):
    server.faults = ["closed"] * 99
    with pytest.raises(Exception, match=r"(?i)connect"):
        call()
    # LiteLLM cannot be kept from making three tries of each embedding call to OpenAI.
    assert server.requests == (15 if call.name == "litellm embeddings" else 5)


def test_each_kind_of_silence_is_tried_again(call, server, monkeypatch):
    # A try may time out on a busy machine before it has met its fault, so there are tries to spare.
    allow(monkeypatch, seconds=0.3, attempts=50)
    server.faults = list(SILENCES)
    assert (call(), server.faults) == (True, [])


def test_a_model_that_never_answers_fails_the_call(call, server, monkeypatch):
    allow(monkeypatch, seconds=0.1, attempts=2)
    server.faults = ["a trickle"] * 9
    with pytest.raises((ModelFailure, TimeoutError), match=r"did not answer within 0\.1 seconds"):
        call()


def allow(monkeypatch, seconds, attempts):
    """Only Burnish's own deadline is short, and not the client's."""
    monkeypatch.setattr(throttle, "time_allowed", lambda _: seconds)
    monkeypatch.setattr(throttle, "ATTEMPTS", attempts)
    monkeypatch.setattr(hosted, "send_blocking", lambda request, *_: send_blocking(request, attempts, seconds))


def test_a_refused_connection_may_pass(call, server):
    server.shutdown()
    server.server_close()
    with pytest.raises(Exception, match=r"(?i)connect") as raised:
        call()
    assert may_pass(raised.value.__cause__ if isinstance(raised.value, ModelFailure) else raised.value)


@pytest.mark.parametrize("client", ["gemini", "gemini with retries", "gemini on httpx", "litellm"])
def test_a_shorter_timeout_of_the_agents_own_is_tried_again(server, monkeypatch, client):
    from google.adk.models.lite_llm import LiteLlm

    monkeypatch.setattr(throttle, "ATTEMPTS", 50)
    monkeypatch.setattr("google.genai._api_client.has_aiohttp", "httpx" not in client)
    retries = types.HttpRetryOptions(attempts=2) if "retries" in client else None
    options = {"http_options": types.HttpOptions(timeout=300)}
    own = AdkGemini(model=Gemini.model, client_kwargs=options, retry_options=retries)
    server.faults = ["no reply", "no body"]
    assert asking(resolve_model(LiteLlm(OpenAi.model, timeout=0.3) if client == "litellm" else own))()
    assert server.faults == []


def test_an_agent_whose_model_never_answers_is_an_outage(server, desk, monkeypatch):
    allow(monkeypatch, seconds=0.05, attempts=2)
    desk.configure(model_id=Gemini.model)
    server.faults = ["no reply"] * 99
    assert "did not answer" in error_of("run", "Hi", code=3)


@pytest.mark.parametrize(("own_timeout", "given_up_at"), [(None, 1500), (600, 3000)])
def test_tries_that_time_out_are_not_on_the_runs_clock(own_timeout, given_up_at):
    async def run():
        clock = RunClock()
        with pytest.raises(TimeoutError, match="did not answer"):
            async with clock.limited_to(900):
                await throttle.Throttle("model").send(asyncio.Event().wait, timeout=own_timeout)
        assert asyncio.get_running_loop().time() == pytest.approx(given_up_at + 11, abs=5)
        assert clock.seconds == pytest.approx(given_up_at / 5, abs=1)

    simulate(run())


def test_a_server_writes_no_traceback_into_a_commands_output(server, capsys):
    for error in (BrokenPipeError(), ValueError("Half a request.")):
        try:
            raise error
        except Exception:
            server.handle_error(None, ("127.0.0.1", 0))
    assert capsys.readouterr().err == ""


def test_any_clients_timeout_is_tried_again(monkeypatch):
    monkeypatch.setattr(throttle, "FIRST_DELAY_SECONDS", 0)
    outcomes = iter([httpx.ReadTimeout("slow"), "reply"])

    async def request():
        if isinstance(outcome := next(outcomes), Exception):
            raise outcome
        return outcome

    assert asyncio.run(throttle.Throttle("custom").send(request, client_retries=True)) == "reply"
