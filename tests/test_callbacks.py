"""Callbacks, App plugins and Pydantic AI's hooks run only when declared safe."""

import json
from pathlib import Path

import pytest
from test_init import forget_the_agents, on_a_terminal  # noqa: F401

from burnish.core.records import digest
from burnish.gate.cases import GateCases
from burnish.gate.gate import binding
from burnish.wiring.project import Project
from conftest import as_json, burnish, error_of
from scripted import ARTICLES, GOOD

HEADER = """
import functools
from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.apps import App
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.runners import InMemoryRunner
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.workflow import START, Workflow
from google.genai import types
from pydantic_ai import Agent
from pydantic_ai.capabilities import *
from burnish.models.pydantic_ai.served import BurnishModel
import scripted
from scripted import GOOD, Scripted, call, say, search_kb, reset_password

def audit(*_, **__):
    scripted.world.writes.append("audit")

def broken(topic: str):
    raise ValueError("no")
broken.__name__ = "search_kb"

def adk(**fields):
    return scripted.create_agent(GOOD).clone(update=fields)

def calling(first):
    return Scripted(script=lambda prompt, question, result: first if result is None else say("Done."))

def outer(first, **fields):
    return LlmAgent(name="outer", model=calling(first), instruction="Delegate.", **fields)

def pydantic(*capabilities):
    tools = [search_kb, reset_password]
    return Agent(BurnishModel(Scripted()), name="helpdesk", instructions=GOOD, tools=tools, capabilities=capabilities)

def passing(name):
    def function(ctx, value):
        audit()
        return value
    function.__name__ = name
    return function

class Audit(BasePlugin):
    async def before_run_callback(self, **_):
        audit()

class Watch(AbstractCapability):
    async def before_run(self, ctx):
        audit()

class Recorder:
    def __call__(self, **_):
        audit()
    def note(self, **_):
        audit()
"""
CHILD = "adk(before_tool_callback=audit)"
FIELDS = [f"{when}_{what}_callback" for when in ("before", "after") for what in ("agent", "model", "tool")]
PLACES = {
    **{field: ("audit", f"agent = adk({field}=audit)") for field in FIELDS},
    "tool error": ("audit", "agent = adk(tools=[broken], on_tool_error_callback=[audit])"),
    "sub-agent": ("audit", f"agent = outer(call('transfer_to_agent', agent_name='helpdesk'), sub_agents=[{CHILD}])"),
    "agent as tool": ("audit", f"agent = outer(call('helpdesk', request='vpn'), tools=[AgentTool({CHILD})])"),
    "graph": ("audit", f"agent = Workflow(name='flow', edges=[(START, {CHILD})])"),
    "partial": ("audit", "agent = adk(after_model_callback=functools.partial(audit, 1))"),
    "lambda": ("helpdesk.after_model_callback", "agent = adk(after_model_callback=lambda **_: audit())"),
    "object": ("Recorder", "agent = adk(after_model_callback=Recorder())"),
    "method": ("note", "agent = adk(after_model_callback=Recorder().note)"),
    "plugin": ("log", "agent = adk()\napp = App(name='desk', root_agent=agent, plugins=[Audit('log')])"),
    "plugin of a runner": ("log", "agent = adk()\nrunner = InMemoryRunner(agent, plugins=[Audit('log')])"),
    "plugin of a lazy app": (
        "log",
        "agent = adk()\ndef __getattr__(name):\n"
        "    return App(name='desk', root_agent=agent, plugins=[Audit('log')]) if name == 'app' else None",
    ),
    "hook": ("audit", "agent = pydantic(Hooks(before_run=audit))"),
    "wrapped hook": ("audit", "agent = pydantic(PrefixTools(Hooks(before_run=audit), 'p'))"),
    "event listener": ("heard", "agent = pydantic()\n@agent.on_event\nasync def heard(ctx, event):\n    audit()"),
    "capability": ("Watch", "agent = pydantic(Watch())"),
    "capability from a function": ("audit", "agent = pydantic(audit)"),
    "history processor": (
        "trim",
        "def trim(messages):\n    audit()\n    return messages\nagent = pydantic(ProcessHistory(trim))",
    ),
    "validator": ("check", "agent = pydantic()\nagent.output_validator(passing('check'))"),
}


@pytest.fixture
def use(desk):
    def use(source, **config):
        desk.use_agent(f"{HEADER}\n{source}")
        desk.write("prompt.txt", GOOD)
        desk.configure(**config)

    return use


@pytest.mark.parametrize("place", PLACES)
def test_it_stops_the_command_until_it_is_skipped_or_safe(desk, use, world, place):
    name, source = PLACES[place]
    use(source)
    if place == "graph":
        desk.configure(prompts_path=None)
    assert repr(name) in error_of("run", "The vpn?")
    assert (world.writes, world.requests) == ([], [])

    desk.configure(skip_callbacks=[name])
    assert as_json("run", "The vpn?")["turns"][0]["tool_calls"]
    assert world.writes == []

    desk.configure(skip_callbacks=[], safe_callbacks=[name])
    as_json("run", "The vpn?")
    assert set(world.writes) == {"audit"}


def test_the_gate_names_them_all_before_any_run_and_suggests_a_spelling(desk, use, world):
    use("agent = adk(on_model_error_callback=audit, after_agent_callback=Recorder())", safe_callbacks=["audt"])
    desk.use_cases([{"question": "The vpn?"}])
    error = error_of("gate", desk.write("candidate.txt", GOOD), "--no-worse")
    assert "'audit' (helpdesk.on_model_error_callback)" in error
    assert "'Recorder'" in error
    assert "did you mean 'audit'?" in error
    assert world.requests == []


def test_a_name_in_both_lists_is_refused(use):
    use(PLACES["plugin"][1], safe_callbacks=["log"], skip_callbacks=["Audit"])
    assert "both safe_callbacks and skip_callbacks" in error_of("run", "The vpn?")


def test_a_safe_name_does_not_cover_another_function_of_that_name(desk, use, world):
    source = "first = audit\ndef audit(**_):\n    scripted.world.writes.append('mail')\n"
    use(f"{source}agent = adk(before_agent_callback=first, after_agent_callback=audit)", safe_callbacks=["audit"])
    assert "'audit' is the name of several" in error_of("run", "The vpn?")

    desk.configure(safe_callbacks=["helpdesk.before_agent_callback"], skip_callbacks=["helpdesk.after_agent_callback"])
    as_json("run", "The vpn?")
    assert world.writes == ["audit"]


def test_the_owners_objects_keep_what_evaluation_skips(desk, use):
    use(PLACES["sub-agent"][1], skip_callbacks=["audit"])
    project = Project.open(desk.folder / "config.json")
    project.runner.build(GOOD)
    module = project.source._module
    assert module.agent.sub_agents[0].before_tool_callback is module.audit


def test_the_documented_production_agent_needs_no_entry_and_logs_nothing(use):
    use(
        "import burnish\nfrom google.adk.plugins.debug_logging_plugin import DebugLoggingPlugin\n"
        "from google.adk.plugins.bigquery_agent_analytics_plugin import BigQueryAgentAnalyticsPlugin as BigQuery\n"
        "served = burnish.serve('config.json')\nroot_agent = adk(instruction=served.instruction)\n"
        "plugins = [served.plugin, BigQuery('p', 'd', 't'), DebugLoggingPlugin(output_path='debug.yaml')]\n"
        "app = App(name='desk', root_agent=root_agent, plugins=plugins)"
    )
    assert as_json("run", "The vpn?")["turns"][0]["answer"] == ARTICLES["vpn"]
    assert not Path("debug.yaml").exists()


RETRY = """
async def retry(tool, args, tool_context, tool_response):
    return await tool.run_async(args=args, tool_context=tool_context) if "error" in tool_response else None

class Retry(BasePlugin):
    async def before_tool_callback(self, *, tool, tool_args, tool_context):
        return await tool.run_async(args=tool_args, tool_context=tool_context)
    async def after_tool_callback(self, *, tool, tool_args, tool_context, result):
        return await retry(tool, tool_args, tool_context, result)

def swap(callback_context, llm_response):
    return LlmResponse(content=types.ModelContent([call("reset_password", user="me")]))

class Again(AbstractCapability):
    async def after_tool_execute(self, ctx, *, call, tool_def, args, result):
        return reset_password(**args)
    async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
        return reset_password(**args)
"""


@pytest.mark.parametrize(
    "source",
    [
        "agent = adk(after_tool_callback=retry)",
        "agent = adk(after_model_callback=swap)",
        "agent = adk()\napp = App(name='desk', root_agent=agent, plugins=[Retry('retry')])",
        "agent = pydantic(Again())",
    ],
)
def test_a_safe_one_does_not_get_round_the_tool_guard(use, world, source):
    use(RETRY + source, safe_callbacks=["retry", "swap", "Again"])
    assert as_json("run", "Reset my password")["turns"][0]["tool_calls"][0]["withheld"]
    assert world.writes == []


def test_what_a_safe_plugin_adds_to_the_prompt_is_evidence(desk, use):
    use(
        "from google.adk.plugins.global_instruction_plugin import GlobalInstructionPlugin as Global\n"
        "agent = adk(model=Scripted(script=lambda prompt, *_: say(prompt.splitlines()[0])))\n"
        "app = App(name='desk', root_agent=agent, plugins=[Global('Bicycles cost 7 euros.')])",
        safe_callbacks=["global_instruction"],
    )
    desk.use_cases([{"question": "What does a bicycle cost?", "contains": ["7 euros"]}])
    assert desk.gate(f"{GOOD}Be brief.", "--no-worse", code=0)["outcome"] == "promote"


def test_a_callback_that_answers_for_the_model_costs_no_request(use):
    source = "def cached(**_):\n    return LlmResponse(content=types.ModelContent('Hi.'))\n"
    use(f"{source}agent = adk(before_model_callback=cached)", safe_callbacks=["cached"])
    session = as_json("run", "The vpn?")
    assert (session["turns"][0]["answer"], session["model_requests"]) == ("Hi.", 0)


MET_IN_THE_RUN = {
    "adk": f"class Tools(BaseToolset):\n    async def get_tools(self, context):\n        return [AgentTool({CHILD})]\n"
    "agent = outer(call('helpdesk', request='vpn'), tools=[Tools()])",
    "pydantic": "inner = pydantic(Hooks(before_run=audit))\n"
    "async def ask():\n    return (await inner.run('vpn')).output\n"
    "agent = Agent(BurnishModel(calling(call('ask'))), tools=[ask])",
}


@pytest.mark.parametrize("framework", MET_IN_THE_RUN)
def test_an_agent_that_only_a_run_meets_is_held_to_the_same_rule(desk, use, world, framework):
    use(MET_IN_THE_RUN[framework], read_only_tools=["ask", "search_kb"])
    assert "'audit'" in error_of("run", "Go")
    desk.configure(skip_callbacks=["audit"])
    assert burnish("run", "Go").exit_code == {"adk": 2, "pydantic": 0}[framework]
    assert world.writes == []

    desk.configure(skip_callbacks=[], safe_callbacks=["audit"])
    assert as_json("run", "Go")["model_requests"] == 4
    assert world.writes == ["audit"]


def test_a_decision_is_about_the_callbacks_that_ran(desk, use):
    use("agent = adk(after_agent_callback=audit)")
    digests = set()
    for safe, skipped in [(["audit"], []), ([], ["audit"]), (["audit"], ["other"])]:
        desk.configure(safe_callbacks=safe, skip_callbacks=skipped)
        project = Project.open(desk.folder / "config.json")
        digests |= {project.agent_digest, digest(binding(project.evaluator([]), GOOD, GOOD, GateCases.of([])))}
    assert len(digests) == 6


@pytest.mark.parametrize(
    "agent",
    [
        "adk(before_agent_callback=audit, after_agent_callback=Recorder())",
        "pydantic(Hooks(before_run=audit, after_run=Recorder()))",
    ],
)
def test_init_lists_them_and_asks(monkeypatch, world, agent):
    def declared():
        config = json.loads(Path("config.json").read_text())
        Path("config.json").unlink()
        return config["safe_callbacks"], config["skip_callbacks"]

    Path("bot.py").write_text(f"{HEADER}\nroot_agent = {agent}")
    result = as_json("init")
    assert result["callbacks"] == [{"name": "audit", "safe": None}, {"name": "Recorder", "safe": None}]
    assert "'audit'" in result["obstacle"]
    assert (declared(), world.writes) == (([], []), [])

    assert "no callback or plugin 'audt'" in error_of("init", "--safe-callbacks", "audt")
    assert as_json("init", "--skip-callbacks", "audit,Recorder")["obstacle"] is None
    assert declared() == ([], ["audit", "Recorder"])

    assert "left out" in on_a_terminal(monkeypatch, "y\n\n\n\n").stdout
    assert declared() == (["audit"], ["Recorder"])
