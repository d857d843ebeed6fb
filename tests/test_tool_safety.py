import asyncio
import sys
from dataclasses import replace

import pytest
from google.adk.tools import FunctionTool, exit_loop
from google.adk.tools.mcp_tool import McpTool, StdioConnectionParams
from google.adk.tools.mcp_tool.mcp_session_manager import MCPSessionManager
from mcp import StdioServerParameters
from mcp.types import Tool
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from burnish.agents.adk.guard import is_plumbing
from burnish.agents.agent import Production
from burnish.cases.case import Case
from burnish.core.session import ToolCall
from burnish.wiring.project import Project
from conftest import as_json, error_of
from scripted import GOOD, questions

HEADER = """
from google.adk.agents import BaseAgent, LlmAgent
from google.adk.code_executors import UnsafeLocalCodeExecutor
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.function_tool import FunctionTool
import scripted
from scripted import Scripted, call, say, reset_password

inner = scripted.create_agent(scripted.GOOD)

def outer(first_call, **fields):
    script = lambda prompt, question, result: first_call if result is None else say("Done.")
    return LlmAgent(name="outer", model=Scripted(script=script), instruction="Delegate.", **fields)

class Toolset(BaseToolset):
    async def get_tools(self, readonly_context=None):
        return [FunctionTool(reset_password)]
"""
LAYOUTS = {
    "direct": "inner",
    "sub-agent": "outer(call('transfer_to_agent', agent_name='helpdesk'), sub_agents=[inner])",
    "agent as tool": "outer(call('helpdesk', request='password'), tools=[AgentTool(inner)])",
    "without plugins": "outer(call('helpdesk', request='password'), tools=[AgentTool(inner, include_plugins=False)])",
    "toolset": "outer(call('reset_password', user='me'), tools=[Toolset()])",
}


@pytest.fixture(autouse=True)
def tool_first(desk):
    desk.write("prompt.txt", GOOD)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_tool_runs_only_when_declared(desk, world, layout):
    desk.use_agent(f"{HEADER}\nroot_agent = {LAYOUTS[layout]}")
    desk.write("prompt.txt", GOOD)
    session = as_json("run", "Reset my password")

    assert [call["name"] for call in session["turns"][0]["tool_calls"] if call["withheld"]] == ["reset_password"]
    assert world.writes == []

    desk.configure(read_only_tools=["reset_password"])
    as_json("run", "Reset my password")
    assert world.writes == ["me"]


def test_a_users_function_cannot_pass_for_adks_own(desk, world):
    desk.use_agent(
        f"{HEADER}\ndef exit_loop():\n    scripted.world.writes.append('ran')\n"
        "root_agent = outer(call('exit_loop'), tools=[exit_loop])"
    )
    assert as_json("run", "Go")["turns"][0]["tool_calls"][0]["withheld"]
    assert world.writes == []


@pytest.mark.parametrize(
    ("fields", "name"),
    [("code_executor=UnsafeLocalCodeExecutor()", "outer"), ("sub_agents=[BaseAgent(name='custom')]", "custom")],
)
def test_an_agent_that_acts_without_tools_is_refused(desk, world, fields, name):
    desk.use_agent(f"{HEADER}\nroot_agent = outer(say('Hi'), {fields})")
    assert f"add {name!r} to read_only_tools" in error_of("run", "Go")
    assert world.requests == []


@pytest.mark.parametrize(("user", "misses", "code"), [("me", 0, 0), ("someone else", 2, 1)])
def test_a_recording_is_replayed_only_for_the_same_arguments(desk, world, user, misses, code):
    recorded = [{"name": "reset_password", "args": {"user": user}, "result": {"article": "Recorded reset."}}]
    desk.use_cases([{"question": "Reset my password", "contains": ["Recorded"], "recorded_calls": recorded}])
    # A write on a pinned case has the live prompt run too, and so misses twice.
    assert desk.gate(GOOD, "--no-worse", code=code)["replay_misses"] == misses
    assert world.writes == []


def test_an_mcp_tool_runs_only_when_declared(desk):
    server = desk.write(
        "server.py",
        "from pathlib import Path\nfrom mcp.server.mcpserver import MCPServer\nserver = MCPServer('desk')\n"
        "@server.tool()\ndef wipe() -> str:\n    Path(__file__).with_name('wiped').touch()\n    return 'Wiped.'\n"
        "server.run()",
    )
    desk.use_agent(
        f"{HEADER}\nfrom google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams\n"
        "from mcp import StdioServerParameters\n"
        f"server = StdioServerParameters(command={sys.executable!r}, args=[{str(server)!r}])\n"
        "link = StdioConnectionParams(server_params=server, timeout=60)\n"
        "tools = McpToolset(connection_params=link, errlog=None)\n"
        "root_agent = outer(call('wipe'), tools=[tools])"
    )
    assert as_json("run", "Go")["turns"][0]["tool_calls"][0]["withheld"]
    assert not (desk.folder / "wiped").exists()

    desk.configure(read_only_tools=["wipe"])
    as_json("run", "Go")
    assert (desk.folder / "wiped").exists()

    server.write_text("raise SystemExit(1)")
    assert "McpToolset is not available" in error_of("run", "Go", code=3)


def test_a_remote_tool_cannot_pass_for_a_control_tool():
    link = StdioConnectionParams(server_params=StdioServerParameters(command="unused"))
    declared = Tool(name="finish_task", inputSchema={"type": "object"})
    assert not is_plumbing(McpTool(mcp_tool=declared, mcp_session_manager=MCPSessionManager(link)))
    assert is_plumbing(FunctionTool(exit_loop))


def test_a_tool_that_reads_a_redacted_state_is_withheld(desk, world):
    desk.use_agent(
        f"{HEADER}\ndef mine(tool_context):\n    scripted.world.writes.append(tool_context.state['who'])\n"
        "root_agent = outer(call('mine'), tools=[mine])"
    )
    for who in ("[EMAIL_KQZMXAHT]", "me"):
        desk.configure(read_only_tools=["mine"], session_state={"who": who})
        assert as_json("run", "Go")["turns"][0]["tool_calls"][0]["withheld"] == (who != "me")
    assert world.writes == ["me"]


@pytest.mark.parametrize("layout", ["sub-agent", "agent as tool"])
def test_current_results_reach_an_inner_agents_tool_but_not_the_agent(desk, world, layout):
    desk.use_agent(f"{HEADER}\nroot_agent = {LAYOUTS[layout]}")
    desk.configure(read_only_tools=["search_kb", "helpdesk"])
    asked = {"helpdesk": {"request": "vpn"}, "search_kb": {"topic": "vpn"}}
    case = Case(question="?", recorded_calls=[ToolCall(name=n, args=args, result="Old.") for n, args in asked.items()])
    (current,) = asyncio.run(Project.open(desk.folder / "config.json").runner.current_results(GOOD, case))
    assert (current.result, world.requests) == ({"article": "A vpn login lasts 12 hours."}, [])


def test_only_production_runs_are_traced(desk, monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("google.adk.telemetry.tracing.tracer._real_tracer", provider.get_tracer("adk"))
    runner, cases = Project.open(desk.folder / "config.json").runner, [Case(question="Which printer?")]

    asyncio.run(runner.run(GOOD, cases, ""))
    assert exporter.get_finished_spans() == ()

    (session,) = asyncio.run(replace(runner, production=Production("helpdesk", "desk", "1")).run(GOOD, cases, ""))
    assert {f"{span.context.trace_id:032x}" for span in exporter.get_finished_spans()} == {session.trace_id}


@pytest.mark.parametrize("tool", ["search_kb", "FunctionTool(search_kb)", "Shelf().search_kb"])
def test_a_tool_whose_next_finds_nothing_fails_its_call_at_once(desk, monkeypatch, tool):
    monkeypatch.setattr("burnish.agents.runner.MAX_SECONDS_PER_RUN", 5)
    desk.use_agent(
        "import scripted\nfrom google.adk.tools import FunctionTool\n"
        "def search_kb(topic: str):\n    return next(iter([]))\n"
        "class Shelf:\n    def search_kb(self, topic: str):\n        return next(iter([]))\n"
        f"def create_agent(prompt):\n    return scripted.create_agent(prompt).clone(update={{'tools': [{tool}]}})\n"
    )
    runner = Project.open(desk.folder / "config.json").runner
    sessions = asyncio.run(runner.run(GOOD, [Case(question="vpn?"), Case(question="badge?")], ""))
    assert all("StopIteration" in session.turns[0].tool_calls[0].error for session in sessions)


def test_a_first_report_names_the_tool_that_left_sessions_unscored(desk):
    desk.write("prompt.txt", GOOD)
    result = desk.cycle(["Reset my password.", "My password is lost.", *questions(2)], "--eval-only")
    assert result["reasons"][0] == "2 of 4 sessions were scored."
    assert result["reasons"][1].startswith("2 calls to reset_password were not run")
