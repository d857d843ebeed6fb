"""Whole cycles with the `vertex` optimizer: the real client against the loopback fake."""

import asyncio
import importlib
import json
import re
import threading
from dataclasses import replace

import pytest

from burnish.cases.case import Case
from burnish.cloud import vertex_optimizer
from burnish.cloud.vertex_optimizer import with_signatures
from burnish.core.config import Budget
from burnish.core.errors import BudgetError, OutOfTime
from burnish.core.spending import Ledger
from burnish.core.tools import ToolSignature
from burnish.cycle.checkpoint import CheckpointMeter
from burnish.models.meter import Meter
from burnish.optimize.arena import Arena
from burnish.optimize.brief import Brief
from burnish.optimize.search import search
from burnish.template import variables
from burnish.wiring.optimizers import optimizers_of
from burnish.wiring.project import Project
from burnish.wiring.stage_parts import editor_of, teacher_of
from cloud.fake_vertex import fake_vertex, point_client_at
from conftest import as_json
from scripted import ARTICLES, FLAW, FLAWED, GOOD, IDENTITY, REPAIRED, questions

SEARCH = "search_kb(topic: 'vpn' | 'printer' | 'laptop' | 'badge' | 'other')"
TOOLS = f"\nYour tools:\n- {SEARCH}: Finds the article on a topic.\n- reset_password(user): Resets a user's password.\n"
REWRITTEN = f"{GOOD}Be brief.\n"
INLINED = GOOD + ARTICLES["laptop"]


@pytest.fixture
def vertex(desk, world, monkeypatch):
    desk.configure(optimizer="vertex", vertex_project="shop")
    world.replies.append({"prompt": REWRITTEN})
    with fake_vertex() as vertex:
        point_client_at(vertex.url, monkeypatch.setattr)
        yield vertex


def suggests(text):
    return {"suggested_modifications": [], "original_system_instructions": FLAWED, "new_system_instructions": text}


def sent(request):
    return request.body["content"]["parts"][0]["text"]


async def run_search(desk, meter=None):
    """With `meter` for the optimizer's own calls."""
    project = Project.open(desk.folder / "config.json")
    tools = await project.ready(FLAWED)
    evaluator = project.evaluator(tools)
    teacher = teacher_of(project, evaluator, FLAWED, [FLAW])
    asked = [*questions(3, ("printer", "laptop", "badge")), "Where do I park?"]
    lessons = await teacher.teach([Case(question=each, role="dev") for each in asked])
    brief = Brief(editor_of(project, FLAWED, tools), lessons, 2)
    (optimizer,) = optimizers_of(project)
    optimizer = replace(optimizer, meter=meter or Meter())
    return await search([optimizer], brief, Arena(brief, [], evaluator, teacher))


def test_a_suggestion_is_released_with_the_tools_that_it_dropped(desk, vertex):
    vertex.optimizer_replies = [suggests(REPAIRED)]
    assert desk.cycle()["outcome"] == "promoted"
    assert as_json("prompt", "show")["text"] == REPAIRED + TOOLS

    (request,) = vertex.requests
    assert request.body["optimizationTarget"] == "OPTIMIZATION_TARGET_FEW_SHOT_TARGET_RESPONSE"
    assert FLAWED + TOOLS in sent(request)
    assert f"This sentence is at fault: {FLAW}" in sent(request)
    examples = [json.loads(each) for each in re.findall(r"```JSON\n(.*?)\n```", sent(request), re.DOTALL)]
    printer = next(example for example in examples if "printer" in example["prompt"])
    assert printer["model_response"] == "[It declined to answer.]"
    assert printer["target_response"] == f'[Calls search_kb(topic="printer")]\n{ARTICLES["printer"]}'
    held_out = [case["question"] for case in as_json("golden", "list")["cases"] if case["role"] == "holdout"]
    assert held_out
    assert not any(question in sent(request) for question in held_out)


@pytest.mark.parametrize(
    "reply",
    [
        suggests(GOOD + TOOLS),
        suggests(f"{GOOD}\n<optimizer_notes>\nLeave them out.\n</optimizer_notes>"),
        suggests(GOOD.replace("\n", "\r\n")),
        {"suggested_prompt": GOOD},
    ],
)
def test_usable_replies(desk, vertex, reply):
    vertex.optimizer_replies = [reply]
    assert asyncio.run(run_search(desk)).finalist == GOOD + TOOLS


@pytest.mark.parametrize(
    ("replies", "why"),
    [
        (["I would tell it to use its tools."], "holds no prompt: 'I would tell"),
        (['{"new_system_instructions": "cut o'], "holds no prompt"),
        ([suggests(GOOD) | {"confidence": 1}], "holds no prompt"),
        ([{}], "holds no prompt"),
        ([suggests(" \n")], "holds no prompt"),
        (["null"], "holds no prompt"),
        ([""], "is empty"),
        ([503], "503 UNAVAILABLE"),
        ([403], "burnish doctor"),
        ([suggests(INLINED), 500], "500"),
        ([suggests(INLINED), suggests(f"{GOOD}Greet {{name}}.")], "rejected before it was run"),
        ([suggests(INLINED), suggests(INLINED)], "rejected before it was run"),
    ],
)
def test_rewrite_visibly_takes_over_from_an_unusable_reply(desk, vertex, caplog, monkeypatch, replies, why):
    monkeypatch.setattr(vertex_optimizer.log, "propagate", True)
    vertex.optimizer_replies = list(replies)
    result = asyncio.run(run_search(desk))

    *_, handover, rewrite = result.attempts
    assert (result.finalist, rewrite.change, len(vertex.requests)) == (REWRITTEN, "Rewrite 1", len(replies))
    assert why in handover.note
    assert "rewrite optimizer takes over" in handover.note
    assert any(each.levelname == "WARNING" and handover.note in each.getMessage() for each in caplog.records)


def test_the_next_round_hears_why_the_last_was_rejected(desk, vertex):
    vertex.optimizer_replies = [suggests(INLINED), suggests(GOOD)]
    result = asyncio.run(run_search(desk))
    assert [(attempt.ran, attempt.accepted) for attempt in result.attempts] == [(False, False), (True, True)]
    assert "Your revision 1: It copies a fact" in sent(vertex.requests[1])


def test_a_suggestion_that_runs_and_loses_is_no_reason_to_fall_back(desk, world, vertex):
    vertex.optimizer_replies = [suggests(f"{FLAWED}Be kind."), suggests(INLINED)]
    result = asyncio.run(run_search(desk))
    assert (result.finalist, len(result.attempts), len(world.replies)) == (None, 2, 1)


def test_a_slow_call_times_out_and_leaves_the_event_loop_free(desk, vertex, monkeypatch):
    importlib.import_module("pandas")  # The first import would use up the timeout.
    monkeypatch.setattr(vertex_optimizer, "TIMEOUT_SECONDS", 3)
    arrived, over = threading.Event(), threading.Event()
    vertex.before = lambda request: (arrived.set(), over.wait(30))

    async def watch():
        task, ticks = asyncio.create_task(run_search(desk)), 0
        while not task.done():
            await asyncio.sleep(0.01)
            ticks += arrived.is_set()
        over.set()
        return task.result(), ticks

    result, ticks = asyncio.run(watch())
    assert (result.finalist, result.attempts[0].note[:23]) == (REWRITTEN, "It gave no reply in 3 s")
    assert ticks > 10


def test_calls_count_against_the_budget(desk, vertex):
    vertex.optimizer_replies = [suggests(INLINED), suggests(GOOD)]
    with pytest.raises(BudgetError):
        asyncio.run(run_search(desk, Meter(max_calls=1)))
    assert len(vertex.requests) == 1


@pytest.mark.parametrize(("second", "finalist"), [(suggests(GOOD), GOOD + TOOLS), (503, REWRITTEN)])
def test_a_continued_step_repeats_no_call(desk, world, vertex, second, finalist):
    vertex.optimizer_replies = [suggests(INLINED), second]
    store = Project.open(desk.folder / "config.json").store

    def step():
        world.replies[:] = [{"prompt": REWRITTEN}]
        with CheckpointMeter(Budget(), Ledger(store, "progress")).step("optimizer", seconds=0) as meter:
            return asyncio.run(run_search(desk, meter)).finalist, meter.model_calls

    with pytest.raises(OutOfTime):
        step()
    assert step() == step() == (finalist, 2)
    assert len(vertex.requests) == 2


def test_only_missing_signatures_are_restored_and_they_add_no_variable():
    def tool(name, description="", on_root=True):
        parameters = {"properties": {"id": {"type": "string"}}}
        return ToolSignature(name=name, description=description, parameters=parameters, may_run=True, on_root=on_root)

    tools = [tool("track", "Gets /orders/{id}.\n\nArgs:\n  id: Which."), tool("refund"), tool("theirs", on_root=False)]
    restored = with_signatures(f"{IDENTITY}\n\nYour tools:\n- refund(id): Rarely.\n", tools)

    assert restored == f"{IDENTITY}\n\nYour tools:\n- track(id): Gets /orders/<id>.\n- refund(id): Rarely.\n"
    assert not variables(restored)
    assert with_signatures(restored, tools) == restored
