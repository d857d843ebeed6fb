import json
import socket
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
from browser import MARKUP, assert_fits_a_phone, assert_inert, browsing

import scripted
from burnish.core.session import Session
from burnish.reports.review import server
from burnish.scoring.label_file import LabelFile
from conftest import as_json, error_of

GOOD = {"usefulness": "meaningful", "grounding": "grounded"}
LABELS = Path(".burnish/labels.jsonl")


@pytest.fixture
def reviewing(monkeypatch):
    """Runs the real command, and then serves its site from a thread in place of the main one."""

    @contextmanager
    def run(*options):
        started = []
        monkeypatch.setattr(server, "serve_until_interrupted", lambda site, port: started.extend([site, port.dup()]))
        url = as_json("review", *options)["url"]
        site, listener = started
        assert listener.getsockname()[0] == "127.0.0.1"
        running = server.server_of(site)
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        try:
            yield url
        finally:
            running.should_exit = True
            thread.join()

    return run


def write_log(count=8):
    """The rules pass every session. In s3 the user then objects."""
    call = {"name": "search_kb", "result": {"article": f"The printer is on floor 4. {MARKUP}"}}
    turn = {"user": f"Where is the printer? {MARKUP}", "answer": "The printer is on floor 4.", "tool_calls": [call]}
    objection = turn | {"user": "No, that is wrong. Where is the printer?"}
    sessions = [{"session_id": f"s{n}", "turns": [turn, objection] if n == 3 else [turn]} for n in range(count)]
    Path("log.jsonl").write_text("\n".join(map(json.dumps, sessions)))


def post(url, path, data, **headers):
    origin = {"Origin": url.rsplit("/", 2)[0]}
    return httpx.post(url + path, data=data, headers=origin | headers, trust_env=False)


def test_sessions_are_labelled_by_keyboard_and_the_labels_reach_calibrate(reviewing):
    write_log()
    with reviewing("log.jsonl") as url, browsing() as tab:
        tab.goto(url)
        assert "No, that is wrong" in tab.inner_text("#conversation")
        assert MARKUP in tab.inner_text(".asked")
        assert "The rules found no fault" not in tab.content()
        assert tab.locator("input:checked").count() == 0
        assert_inert(tab, scripts=1)
        assert_fits_a_phone(tab)

        def press(*keys):
            with tab.expect_navigation():
                for key in keys:
                    tab.keyboard.press(key)

        press("1", "4", "Enter")
        press("b")
        assert tab.locator("input:checked").count() == 2
        press("3", "Enter")
        press("1", "4", "Enter")
        press("s")
        assert tab.inner_text("h1") == "Session 4"

    saved = LabelFile(LABELS).sessions()
    assert [(each.label.usefulness, each.label.pick.by) for each in saved] == [
        ("unhelpful", "doubt"),
        ("meaningful", "chance"),
    ]
    found = as_json("judge", "calibrate", LABELS)
    assert (found["weighted"], found["false_pass_rate"], found["scored"]) == (True, 1, 2)
    assert as_json("report", "log.jsonl", "--labels", LABELS)["corrected"]["weighted"]
    with reviewing("log.jsonl") as url:
        assert httpx.get(url, follow_redirects=True, trust_env=False).url.path.endswith("/label/2")


def wait_for_approval(desk):
    desk.configure(promotion="approve")
    desk.use_cases(scripted.cases(12))
    desk.gate(scripted.GOOD, "--publish", code=0)


def test_a_prompt_is_approved_on_its_evidence_and_no_other_page_can_do_it(desk, reviewing):
    wait_for_approval(desk)
    assert "awaits approval" in Path(desk.cycle()["page"]).read_text()
    handler = partial(SimpleHTTPRequestHandler, directory=desk.folder)
    with (
        reviewing() as url,
        browsing(allow_errors=True) as tab,
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as other,
    ):
        # The other page is even given the token.
        fields = '<input name="version" value="2"><button name="verb" value="reject">Go</button>'
        desk.write(
            "other.html", f'<iframe src="{url}prompt"></iframe><form method="post" action="{url}prompt">{fields}'
        )
        threading.Thread(target=other.serve_forever, args=(0.05,), daemon=True).start()
        tab.goto(f"http://127.0.0.1:{other.server_port}/other.html")
        assert "Your decision" not in tab.frames[1].content()
        with tab.expect_navigation() as sent:
            tab.click("button")
        assert sent.value.status == 403
        other.shutdown()

        tab.goto(url)
        assert tab.inner_text("h1") == "Version 2 passed the gate and awaits approval"
        assert "Always call a tool" in tab.inner_text("ins")
        assert tab.locator("#fixed .case").count() == 9
        assert_fits_a_phone(tab)
        tab.fill("#reason", "Läuft.")
        tab.click("text=Approve version 2")
        assert tab.inner_text("h1") == "Version 2 was approved"
        assert post(url, "prompt", {"verb": "reject", "version": 2}).status_code == 409

    last = as_json("prompt", "history")["history"][-1]
    assert (last["action"], last["reason"]) == ("approve", "Läuft.")
    assert (desk.folder / "prompt.txt").read_text() == scripted.GOOD
    assert "Version 2 is live" in (desk.folder / "reports" / "history.html").read_text()


def test_only_the_version_that_was_shown_is_rejected(desk, reviewing):
    wait_for_approval(desk)
    with reviewing() as url:
        assert post(url, "prompt", {"verb": "approve", "version": 1}).status_code == 409
        assert post(url, "prompt", {"verb": "reject", "version": 2}).status_code == 303
    assert [each["action"] for each in as_json("prompt", "history")["history"]] == ["start", "hold", "reject"]


def test_a_request_that_is_not_the_pages_own_changes_nothing(reviewing):
    write_log()
    with reviewing("log.jsonl") as url, httpx.Client(trust_env=False) as client:
        origin = url.rsplit("/", 2)[0]
        rebound = origin.replace("127.0.0.1", "rebound.example")
        refused = [
            *(client.get(origin + path) for path in ("/", "/label/0", "/é/label/0", f"/{'a' * 32}/label/0")),
            client.get(url, headers={"Host": rebound.removeprefix("http://")}),
            client.post(f"{url}label/0", data=GOOD),
            post(url, "label/0", GOOD, Origin="null"),
            post(url, "label/0", GOOD, Origin="http://127.0.0.1:1"),
            post(url, "label/0", GOOD, Origin=rebound, Host=rebound.removeprefix("http://")),
        ]
        assert {reply.status_code for reply in refused} == {403}
        assert not any(url.split("/")[-2] in reply.text for reply in refused)
        assert post(url, "label/0", GOOD | {"grounding": "x" * 70_000}).status_code == 413
        assert post(url, "label/0", GOOD | {"grounding": "maybe"}).status_code == 400
        assert post(url, "label/8", GOOD).status_code == 404
        assert not LABELS.exists()
        assert post(url, "label/0", GOOD).status_code == 303


def test_a_persons_own_labels_stay_and_a_grown_log_keeps_the_old_ones(desk, reviewing):
    turns = [{"user": f"Where is the printer? {MARKUP}", "answer": "The printer is on floor 4."}]
    own = f'{{"session_id":  "s0", "turns": {json.dumps(turns)}, "label": {{"grounding": "Grounded"}}, "note": "Où?"}}'
    desk.write("mine.jsonl", f"\ufeff{own}\r\n")
    desk.configure(labels_path="mine.jsonl")
    for count in (8, 12):
        write_log(count)
        with reviewing("log.jsonl") as url:
            place = httpx.get(f"{url}label", trust_env=False).headers["location"]
            while not place.endswith("done"):
                place = post(url, place.split("/", 2)[2], GOOD).headers["location"]
    first, *added = (desk.folder / "mine.jsonl").read_text().splitlines()
    picks = [Session.model_validate_json(line).label.pick for line in added]
    assert (first, len(picks)) == (own, 11)
    assert sorted(pick.rank for pick in picks if pick.pool_size == 11) == list(range(11))


def test_what_is_wrong_comes_out_before_anything_is_served():
    assert "burnish review SOURCE" in error_of("review")
    assert "need a SOURCE" in error_of("review", "--limit", 5)
    write_log()
    Path("array.json").write_text("[\n]")
    assert "array.json, line 1: not valid JSON" in error_of("review", "log.jsonl", "--labels", "array.json")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in error_of("review", "log.jsonl", "--port", taken.getsockname()[1])
