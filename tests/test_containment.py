"""The owner's code may exit or hang. Neither may pass a gate, end a batch, or keep the process alive."""

import asyncio
import subprocess
import sys

import pytest

from burnish.cases.case import Case
from burnish.wiring.project import Project
from conftest import burnish, error_of
from scripted import GOOD

HEADER = """
import asyncio, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
from google.adk.tools.base_toolset import BaseToolset
from pydantic_ai import Agent
from burnish.models.pydantic_ai.served import BurnishModel
import scripted

def adk(prompt, **fields):
    return scripted.create_agent(prompt).clone(update=fields)

def pydantic(prompt, **fields):
    return Agent(BurnishModel(scripted.Scripted()), instructions=prompt, **fields)

def leave(*_, **__):
    sys.exit(0)
"""
FRAMEWORKS = ["adk", "pydantic"]


def use_tool(desk, framework, kind, body):
    tool = f"{kind} search_kb(topic: str):\n    if topic == 'vpn':\n        {body}\n    return {{'article': 'Fine.'}}"
    desk.use_agent(f"{HEADER}\n{tool}\ncreate_agent = lambda prompt: {framework}(prompt, tools=[search_kb])")


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize(("kind", "concurrency"), [("def", 1), ("def", 4), ("async def", 4)])
def test_a_tool_that_exits_fails_only_its_own_run(desk, framework, kind, concurrency):
    use_tool(desk, framework, kind, "sys.exit(0)")
    desk.configure(concurrency=concurrency)
    runner = Project.open(desk.folder / "config.json").runner
    exited, fine = asyncio.run(runner.run(GOOD, [Case(question="vpn?"), Case(question="badge?")], ""))
    assert "called sys.exit(0)" in exited.failure
    assert fine.turns[0].answer == "Fine."

    desk.use_cases([{"question": "vpn?"}])
    assert desk.gate(GOOD, "--no-worse", code=1)["outcome"] != "promote"


@pytest.mark.parametrize(
    "source",
    [
        "leave()",
        "create_agent = leave",
        "create_agent = lambda prompt: adk(prompt, before_model_callback=leave)",
        "create_agent = lambda prompt: adk(prompt, global_instruction=leave)",
        "class Tools(BaseToolset):\n    get_tools = leave\ncreate_agent = lambda prompt: adk(prompt, tools=[Tools()])",
        "create_agent = lambda prompt: pydantic([prompt, lambda: leave()])",
        "create_agent, create_deps = pydantic, leave",
        "create_agent, create_deps = pydantic, lambda state: asyncio.get_running_loop().call_soon(leave)",
        "create_agent = adk\ndef __getattr__(name):\n    return leave() if name == 'app' else None",
    ],
)
def test_no_other_exit_passes_the_gate(desk, source):
    desk.use_agent(f"{HEADER}\n{source}")
    desk.configure(safe_callbacks=["leave"])
    desk.use_cases([{"question": "vpn?"}])
    result = burnish("gate", desk.write("candidate.txt", GOOD), "--no-worse")
    assert result.exit_code in (1, 2)
    assert "exit" in result.output.lower()


def test_a_scorer_that_exits_does_not_pass_the_gate(desk):
    desk.write("leaving.py", "import sys\nasync def score(context):\n    sys.exit(0)")
    desk.configure(scorers=["leaving:score"])
    desk.use_cases([{"question": "vpn?"}])
    assert "SystemExit" in desk.gate(GOOD, "--no-worse", code=1)["reasons"][0]

    desk.write("gone.py", "raise SystemExit(0)")
    desk.configure(scorers=["gone:score"])
    assert "SystemExit" in error_of("gate", "candidate.txt", "--no-worse")


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_cancellation_that_a_tool_lets_out_fails_its_run(desk, framework):
    use_tool(desk, framework, "async def", "raise asyncio.CancelledError")
    desk.use_cases([{"question": "vpn?"}])
    assert desk.gate(GOOD, "--no-worse", code=1)["outcome"] != "promote"


SHORT_LIMITS = """
import burnish, burnish.agents.runner, burnish.agents.containment, burnish.cli.app, sys
burnish.agents.runner.MAX_SECONDS_PER_RUN = 1
burnish.agents.containment._SECONDS_TO_FINISH = burnish.cli.app._SECONDS_FOR_THREADS = 0.1
"""
FOR_EVER = "threading.Event().wait"


def in_a_process(script):
    command = [sys.executable, "-c", f"import sys; sys.path[:0] = {sys.path!r}\n{SHORT_LIMITS}\n{script}"]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_a_script_ends_though_tools_hang_in_every_way(desk):
    desk.use_cases([{"question": "vpn?"}])
    desk.write("candidate.txt", GOOD)
    ways = [
        ("adk", "def", f"{FOR_EVER}()", 4),
        ("adk", "def", f"{FOR_EVER}()", 1),
        ("adk", "async def", "time.sleep(9999)", 4),
        ("adk", "async def", f"await asyncio.to_thread({FOR_EVER})", 4),
        ("pydantic", "def", f"{FOR_EVER}()", 4),
    ]
    for number, (*tool, concurrency) in enumerate(ways):
        use_tool(desk, *tool)
        desk.configure(concurrency=concurrency)
        desk.write(f"{number}.json", (desk.folder / "config.json").read_text())
    done = in_a_process(
        f"for n in range({len(ways)}):\n"
        "    result = burnish.run_gate('candidate.txt', f'{n}.json', no_worse=True)\n"
        "    print(result.passed, result.candidate_trials[0].session.failure)"
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("False") == done.stdout.count("timed out") == len(ways)


def test_the_command_ends_with_its_code_though_a_tools_own_thread_hangs(desk):
    use_tool(desk, "adk", "def", f"ThreadPoolExecutor().submit({FOR_EVER}).result()")
    desk.use_cases([{"question": "vpn?"}])
    desk.write("candidate.txt", GOOD)
    done = in_a_process("sys.argv[1:] = ['gate', 'candidate.txt', '--no-worse']\nburnish.cli.app.main()")
    assert (done.returncode, "timed out" in done.stdout) == (1, True)
