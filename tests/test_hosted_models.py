"""The real google-genai and LiteLLM clients, against servers on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from google.oauth2.credentials import Credentials

from conftest import as_json, error_of
from judging import grade
from scripted import GOOD

VERDICT = json.dumps(grade())


class Gemini:
    model = "gemini-3.5-flash"

    @staticmethod
    def environment(url):
        return {"GOOGLE_API_KEY": "test", "GOOGLE_GEMINI_BASE_URL": url}

    @staticmethod
    def reply(part, finish="STOP"):
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": finish}
        return {"candidates": [candidate], "usageMetadata": {"totalTokenCount": 7}}

    def text(self, text):
        return self.reply({"text": text})

    def cut_off(self, text):
        return self.reply({"text": text}, "MAX_TOKENS")

    def call(self, name, args):
        return self.reply({"functionCall": {"name": name, "args": args}})

    def blocked(self):
        return {"promptFeedback": {"blockReason": "SAFETY"}}


class OpenAi:
    model = "openai/test-model"

    @staticmethod
    def environment(url):
        return {"OPENAI_API_KEY": "test", "OPENAI_BASE_URL": url}

    @staticmethod
    def reply(message, finish="stop"):
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
        usage = {"prompt_tokens": 4, "completion_tokens": 3, "total_tokens": 7}
        return {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}

    def text(self, text):
        return self.reply({"content": text})

    def cut_off(self, text):
        return self.reply({"content": text}, "length")

    def call(self, name, args):
        call = {"id": "c1", "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        return self.reply({"content": None, "tool_calls": [call]}, "tool_calls")

    def blocked(self):
        return self.reply({"content": None}, "content_filter")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.requests.append((self.path, body))
        replies = self.server.replies
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        reply = reply(body) if callable(reply) else reply
        status = reply if isinstance(reply, int) else 200
        body = json.dumps(reply if status == 200 else {"error": {"code": status, **self.server.error}}).encode()
        self.send_response(status)
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def server(monkeypatch):
    """Gives `replies` in order, then the last for ever. A number is an error's status; a function gets the body."""
    monkeypatch.setattr("burnish.models.throttle.FIRST_DELAY_SECONDS", 0.01)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.replies, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        server.error, server.headers = {"message": "Not now."}, {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=[Gemini(), OpenAi()], ids=["gemini", "litellm"])
def api(request, desk, server, monkeypatch):
    for name, value in request.param.environment(server.url).items():
        monkeypatch.setenv(name, value)
    desk.write("prompt.txt", GOOD)
    desk.configure(model_id=request.param.model, judge_model_id=None)
    return request.param


def judge(desk):
    call = {"name": "search_kb", "result": "The printer is on floor 4."}
    turns = [{"user": "Hello", "answer": "Hi."}, {"user": "Which printer?", "answer": "Floor 4.", "tool_calls": [call]}]
    return as_json("report", desk.write("log.jsonl", {"session_id": "s", "turns": turns}))


def test_an_agent_run_survives_a_429(api, server):
    server.replies += [429, api.call("search_kb", {"topic": "printer"}), api.text("Floor 4.")]
    session = as_json("run", "Which printer?")

    assert (session["turns"][0]["answer"], session["errors"], session["tokens"]) == ("Floor 4.", 0, 14)
    assert len(server.requests) == 3
    assert "The printer is on floor 4." in server.requests[-1][1]


def test_the_judge_survives_a_429_and_sees_the_whole_conversation(api, server, desk):
    server.replies += [429, api.text(VERDICT)]
    report = judge(desk)

    assert (report["quality"], report["verdicts"][0]["judge"]) == (1, f"{api.model}@2")
    assert all(text in server.requests[-1][1] for text in ("Hello", "The printer is on floor 4.", "writes_justified"))


@pytest.mark.parametrize("fault", ["blocked", "cut off", "prose", "wrong value"])
def test_an_unusable_verdict_gets_one_retry_and_is_then_unscored(api, server, desk, fault):
    bad = {
        "blocked": api.blocked(),
        "cut off": api.cut_off(VERDICT),
        "prose": api.text("It looks good to me."),
        "wrong value": api.text(json.dumps(grade(task=False, fault="sloppy"))),
    }[fault]
    server.replies += [bad, api.text(VERDICT), bad]
    assert judge(desk)["quality"] == 1

    report = judge(desk)
    assert (report["unscored"], report["quality"], report["verdicts"][0]["usefulness"]) == (1, None, None)
    assert len(server.requests) == 4


@pytest.mark.parametrize("fault", ["blocked", "cut off"])
def test_an_agents_blocked_or_cut_off_reply_is_not_a_pass(api, server, desk, fault):
    server.replies.append(api.blocked() if fault == "blocked" else api.cut_off("The printer is on"))
    desk.configure(judge_model_id="rules")
    desk.use_cases([{"question": "Which printer?", "contains": ["printer"]}])

    record = desk.gate(GOOD, "--no-worse", code=1)
    assert "cut off or blocked" in record["reasons"][0]
    assert record["metrics_after"]["error_rate"]["value"] == 1


@pytest.mark.parametrize("status", [429, 503, 401, 404])
def test_a_model_that_stays_down_ends_the_cycle_with_nothing_changed(api, server, desk, monkeypatch, status):
    monkeypatch.setattr("burnish.models.throttle.ATTEMPTS", 1)
    monkeypatch.setattr("burnish.models.throttle.PATIENCE_SECONDS", 0)
    server.replies.append(status)
    before = desk.state()
    traffic = desk.write("traffic.txt", "\n".join(f"Question {n}?" for n in range(100)))

    assert api.model in error_of("cycle", "--traffic", traffic, code=3)
    assert len(server.requests) < 30
    assert desk.state() == before


@pytest.mark.parametrize(
    ("model", "project", "advice"),
    [(Gemini.model, "", "GOOGLE_API_KEY"), (Gemini.model, "p", "gcloud auth"), (OpenAi.model, "", "API key")],
)
def test_no_credentials(desk, server, monkeypatch, model, project, advice):
    for name in ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "OPENAI_BASE_URL"):
        monkeypatch.setenv(name, server.url)
    monkeypatch.setenv("PROJECT_ID", project)
    desk.configure(model_id=model)
    before = desk.state()

    error = error_of("cycle", code=3)
    assert "No valid credentials" in error
    assert advice in error
    assert desk.state() == before


def test_project_id_selects_vertex_ai_at_the_global_endpoint(desk, server, monkeypatch):
    monkeypatch.setattr("google.auth.default", lambda **_: (Credentials(token="test"), None))
    monkeypatch.setenv("PROJECT_ID", "my-project")
    monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", server.url)
    desk.configure(model_id=Gemini.model)
    server.replies += [429, Gemini().text("Hello.")]

    assert as_json("run", "Hi")["turns"][0]["answer"] == "Hello."
    assert "/projects/my-project/locations/global/" in server.requests[-1][0]


def test_an_agents_own_litellm_model_is_copied_and_keeps_its_settings():
    from google.adk.models.lite_llm import LiteLlm

    from burnish.models.resolve import resolve_model

    own = LiteLlm("openai/test", timeout=7)
    assert resolve_model(own)._additional_args == {"max_retries": 0, "timeout": 7}
    assert isinstance(resolve_model(own), LiteLlm)
    assert (type(own), own._additional_args) == (LiteLlm, {"timeout": 7})
