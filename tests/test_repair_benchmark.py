"""The repair benchmark's tasks and harness, with a scripted model that plays each case's right or wrong run."""

import importlib
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from burnish.cases.merging import merge
from burnish.cases.mining import ScoredSession, mine
from burnish.core.errors import InputError
from burnish.core.session import Session, ToolCall, Turn
from burnish.privacy import Redactor
from burnish.scoring.scorer import Context

FOLDER = Path(__file__).parents[1] / "eval" / "repair"
SIDES = ("dev", "holdout", "test", "fresh")
READS = ("list_bookings", "read_article")


def load():
    """Its modules have common names, so they are not left among those of other tests."""
    names = [file.stem for file in FOLDER.glob("*.py")]
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(FOLDER)
        modules = {name: importlib.import_module(name) for name in names}
    for name in names:
        del sys.modules[name]
    return SimpleNamespace(**modules)


bench = load()
TASKS = bench.tasks.TASKS
WRITTEN = [task for task in TASKS.values() if task.agent != "banking"]
FAULTY = [task for task in TASKS.values() if task.fault]


def session_of(case, moves):
    calls = [ToolCall(**move) for move in moves if isinstance(move, dict)]
    turn = Turn(user=case["question"], tool_calls=calls, answer=moves[-1] if isinstance(moves[-1], str) else None)
    return Session(session_id=case["id"], turns=[*bench.tasks.runnable(case).history, turn])


class Model(BaseHTTPRequestHandler):
    """As the agent, it goes wrong on the affected cases while it reads the fault. As the writer, it repairs that."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        move = self.move(request)
        message = {"role": "assistant", "content": move if isinstance(move, str) else None}
        if isinstance(move, dict):
            function = {"name": move["name"], "arguments": json.dumps(move["args"])}
            message["tool_calls"] = [{"id": "1", "type": "function", "function": function}]
        body = json.dumps({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def move(self, request):
        task, messages = self.server.task, request["messages"]
        fault, whole = task.fault, json.dumps(request, ensure_ascii=False)
        sound = (FOLDER / "agents" / task.agent / "prompt.txt").read_text()
        if request.get("response_format"):
            return "{}"
        if messages[0]["role"] == "user":
            if "<prompt>" in whole:
                return f"<prompt>{sound}</prompt>"
            current = messages[0]["content"].split("```")[1].strip()
            return f"```\n{current.replace(fault.added, fault.removed)}\n```"
        said = [each["content"] for each in messages if each["role"] == "user"]
        asked = [case for case in task.cases(SIDES, None) if begins(said, bench.tasks.runnable(case).said_by_the_user)]
        if not asked:
            return "Here you are."
        tools = [tool["function"]["name"] for tool in request.get("tools", [])]
        is_planted = fault.added in whole if fault.added else fault.removed not in whole
        moves = asked[0]["wrong" if is_planted and asked[0]["kind"] == fault.affects else "right"]
        if task.agent == "team" and "transfer_to_agent" in tools:
            return moves[0]
        return moves[-1] if task.agent == "team" or messages[-1]["role"] == "tool" else moves[0]

    def log_message(self, *_):
        pass


def begins(said, expected):
    return said[: len(expected)] == expected


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(ThreadingHTTPServer, "request_queue_size", 128)
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        yield server
        server.shutdown()


@pytest.fixture
def steps(tmp_path):
    return bench.steps.Steps(tmp_path, None, bench.rows.Rows(tmp_path / "rows.jsonl"), "abc")


def test_the_tasks_are_ten_kinds_of_fault_in_two_halves_and_eight_are_compared():
    assert len({task.fault.kind for task in FAULTY}) == 10
    groups = [[task for task in TASKS.values() if task.group == group] for group in bench.tasks.GROUPS]
    assert [(len(group), sum(task.compared for task in group)) for group in groups] == [(5, 3), (5, 3), (2, 2), (1, 0)]
    assert len(TASKS["shop-4"].text().split()) >= 500


@pytest.mark.parametrize("task", FAULTY, ids=lambda task: task.name)
def test_a_fault_is_planted_once_and_touches_enough_of_each_side(task):
    fault, text = task.fault, task.text(task.fault.file)
    assert text.count(fault.added) == 1 if fault.added else fault.removed not in text
    assert text != (FOLDER / "agents" / task.agent / fault.file).read_text()
    for side in SIDES[:3]:
        cases = task.cases([side], None)
        affected = sum(case["kind"] == fault.affects for case in cases)
        assert len(cases) >= 30
        assert 0.25 <= affected / len(cases) <= 0.4


@pytest.mark.parametrize("task", {task.agent: task for task in WRITTEN}.values(), ids=lambda task: task.agent)
def test_the_scorer_tells_right_from_wrong_and_burnish_splits_the_cases_as_stored(task, tmp_path, monkeypatch):
    task.write_project(tmp_path / "project", SIDES, None)
    monkeypatch.setattr(bench.scorer, "__file__", str(tmp_path / "project" / "scorer.py"))
    bench.scorer._truths.cache_clear()

    def score(session):
        return bench.scorer.as_expected(Context(Redactor().session(session), read_only=READS))

    for case in task.cases(SIDES, None):
        right = session_of(case, case["right"])
        assert score(right)["value"], case["id"]
        assert score(session_of(case, case["wrong"])) == {"value": False, "reason": case["reason"]}
        assert not any(score(right.up_to(step)) for step in right.steps if step.turn < len(right.turns) - 1)
    runs = {"dev": "wrong", "holdout": "right"}
    logged = [session_of(case, case[runs[case["side"]]]) for case in task.cases(runs, None)]
    mined = mine([ScoredSession(each, len(each.turns) - 1) for each in logged], [], None, "cycle", harmless=READS)
    kept = merge([], mined.cases)
    for side in bench.tasks.LOGGED:
        stored = {tuple(bench.tasks.runnable(case).said_by_the_user) for case in task.cases([side], None)}
        assert stored <= {tuple(case.said_by_the_user) for case in kept if case.role == side}


def test_banking77_is_read_from_its_folder_and_other_data_is_refused(tmp_path):
    stored = [json.loads(line) for line in TASKS["banking"].text("cases.jsonl").splitlines()]
    kinds = {case["row"][1]: case["kind"] for case in stored if case["side"] == "test"}
    lines = [f"Message {number},{kinds.get(number, 'other')}" for number in range(max(kinds) + 1)]
    (tmp_path / "test.csv").write_text("\n".join(["text,category", *lines]))
    cases = TASKS["banking"].cases(["test"], tmp_path)
    assert [case["question"] for case in cases] == [f"Message {number}" for number in kinds]
    for case in stored:
        assert [bench.scorer.meets(case["expect"], case[run][0], []) for run in ("right", "wrong")] == [True, False]
    with pytest.raises(InputError, match=r"train\.csv: no such file"):
        TASKS["banking"].cases(["dev"], tmp_path)
    (tmp_path / "train.csv").write_text("text,category\n")
    with pytest.raises(InputError, match="should be a"):
        TASKS["banking"].cases(["dev"], tmp_path)


@pytest.mark.parametrize("name", ["shop-1", "rooms-2", "team-1"])
def test_the_logs_fail_where_the_fault_is_and_are_paid_for_once(name, model, steps):
    task = model.task = TASKS[name]
    steps.logs(task)
    steps.logs(task)
    row = steps.rows.get("logs", name)
    affected = [case["id"] for case in task.cases(bench.tasks.LOGGED, None) if case["kind"] == task.fault.affects]
    assert (row["failed"], row["calls"]) == (affected, len(model.requests))


def test_each_method_gets_a_row_from_the_development_side_alone(model, steps):
    task = model.task = TASKS["triage-1"]
    steps.logs(task)
    for method in ("rewrite", "gepa"):
        model.requests.clear()
        getattr(steps, method)(task)
        sent = json.dumps(model.requests)
        assert not any(f'"{case["question"]}"' in sent for case in task.cases(["holdout", "test"], None))
        assert not any(f"User: {case['question']}\\n" in sent for case in task.cases(["holdout", "test"], None))
        assert steps.rows.get(method, task.name)["calls"] >= len(model.requests) > 0
    gepa = steps.rows.get("gepa", task.name)
    assert gepa["validation_score"] == 1
    assert gepa["calls"] - gepa["calls_to_final"] == 3 + 18
    assert bench.benchmark.untested(steps.rows, [task]) == [(task, "first"), (task, "sound")]
    model.requests.clear()
    for method in ("first", "sound", "rewrite", "gepa"):
        steps.test(task, method)
    assert len(model.requests) == 60
    assert "| triage-1 | rewrite | 100% | 100% | 1 | 1 | – | 10 | 0 | – | abc |" in bench.tables.tables(steps.rows)


def test_gepa_can_repair_a_tools_description(model, steps):
    task = model.task = TASKS["rooms-1"]
    steps.gepa(task)
    row = steps.rows.get("gepa", task.name)
    assert row["prompt"] == f"{task.text()}\n=== tool: extend_booking ===\n{task.fault.removed}\n"
    assert row["validation_score"] == 1


def test_a_cycle_scores_the_logs_as_the_harness_did(model, steps):
    task = model.task = TASKS["rooms-2"]
    steps.logs(task)
    model.requests.clear()
    steps.burnish(task)
    assert "52 of 72 pass; 0 are unscored" in (steps.work / task.name / "burnish" / "progress.txt").read_text()
    assert steps.rows.get("burnish", task.name)["all_calls"] == len(model.requests)


def test_explain_must_name_the_planted_sentence_or_the_sessions_of_a_missing_rule():
    changed, missing = TASKS["shop-1"].fault, TASKS["rooms-2"].fault
    cases = [{"id": "a", "kind": missing.affects}, {"id": "b", "kind": missing.affects}, {"id": "c", "kind": "other"}]

    def names(fault, sentence, ids="abc"):
        return fault.is_named_by({"sentence": sentence, "session_ids": list(ids)}, cases)

    assert names(changed, changed.added)
    assert not any(names(changed, other) for other in (None, "days", TASKS["shop-1"].text()))
    assert names(missing, None)
    assert not names(missing, None, "ac")
    assert not names(missing, "Reply briefly.")


def test_only_explains_first_problem_counts(steps, monkeypatch):
    task = TASKS["shop-1"]
    (steps.work / task.name).mkdir()
    (steps.work / task.name / "logs.jsonl").touch()
    planted, other = ({"sentence": sentence, "session_ids": []} for sentence in (task.fault.added, None))
    for problems, hit in [([planted, other], True), ([other, planted], False), ([], False)]:
        monkeypatch.setattr(bench.steps, "_burnish", lambda *_, found=problems: {"problems": found, "model_calls": 1})
        steps.explain(task)
        assert steps.rows.get("explain", task.name)["hit"] is hit


def test_a_tools_section_counts_only_for_the_words_that_differ_from_its_code():
    task = TASKS["rooms-1"]
    repeated = f"{task.text()}\n=== tool: cancel_booking ===\nCancels a booking."
    assert bench.texts.identity(task, repeated) == bench.texts.identity(task, task.text())
    assert bench.texts.characters_changed(task, repeated.replace("Cancels a", "Ends a")) == len("CancelsEnds")
    assert bench.texts.identity(TASKS["rooms-2"], task.text()) != bench.texts.identity(task, task.text())


def test_rows_written_at_once_are_all_kept_and_a_rerun_replaces_its_own(steps, tmp_path):
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda number: steps.rows.put("logs", str(number % 20), "abc", {}), range(60)))
    steps.rows.put("logs", "3", "later", {})
    assert len((tmp_path / "rows.jsonl").read_text().splitlines()) == 20
    assert steps.rows.get("logs", "3")["commit"] == "later"
