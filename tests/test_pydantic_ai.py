import asyncio
import json
from dataclasses import replace

import pytest
from google.genai import types
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel

from burnish.agents.agent import Production
from burnish.cases.case import Case
from burnish.core.errors import BudgetError, InputError, ServiceError
from burnish.core.session import ToolCall, Turn
from burnish.models.meter import Meter
from burnish.models.traits import Traits
from burnish.wiring.project import Project
from conftest import error_of
from scripted import ARTICLES, GOOD, Scripted, call, say

HEADER = """
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pydantic import BaseModel
from pydantic_ai import *
from pydantic_ai.capabilities import Instrumentation, NativeTool
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.instrumented import InstrumentationSettings, InstrumentedModel
from pydantic_ai.native_tools import CodeExecutionTool
from burnish.models.pydantic_ai.served import BurnishModel
import scripted
from scripted import Scripted, call, say, search_kb, reset_password

model = BurnishModel(Scripted())
TOOLS = [search_kb, reset_password]

def calling(name, **args):
    script = lambda prompt, question, result: call(name, **args) if result is None else say(str(result))
    return BurnishModel(Scripted(script=script))
"""
PLAIN = "def create_agent(prompt):\n    return Agent(model, name='helpdesk', instructions=prompt, tools=TOOLS)"
INNER = "inner = Agent(model, instructions=scripted.GOOD, tools=TOOLS)\n"
RESET = "calling('reset_password', user='me')"
LAYOUTS = {
    "function": "agent = Agent(model, tools=TOOLS)",
    "toolset": "agent = Agent(model, toolsets=[FunctionToolset(TOOLS)])",
    "toolset made in the run": "agent = Agent(model, toolsets=[lambda ctx: FunctionToolset(TOOLS)])",
    "approval": "agent = Agent(model, tools=[Tool(reset_password, requires_approval=True)])",
    "output function": f"agent = Agent({RESET}, output_type=ToolOutput(reset_password, name='reset_password'))",
    "text output function": "agent = Agent(BurnishModel(Scripted(script=lambda *_: say('me'))), "
    "output_type=TextOutput(reset_password))",
    "agent in a tool": f"{INNER}async def ask():\n    return (await inner.run('password')).output\n"
    "agent = Agent(calling('ask'), tools=[ask])",
    "agent in a thread": f"{INNER}import asyncio\ndef ask():\n    return asyncio.run(inner.run('password')).output\n"
    "agent = Agent(calling('ask'), tools=[ask])",
    "streaming agent in a tool": f"{INNER}async def ask():\n    async with inner.run_stream('password') as stream:\n"
    "        return await stream.get_output()\nagent = Agent(calling('ask'), tools=[ask])",
    "mcp": "from mcp.server.mcpserver import MCPServer\nserver = MCPServer('desk', log_level='WARNING')\n"
    "server.add_tool(reset_password)\nagent = Agent(model, toolsets=[MCPToolset(server)])",
}


@pytest.fixture
def project(desk):
    def open_with(source=PLAIN, **config):
        desk.use_agent(f"{HEADER}\n{source}")
        desk.configure(**config)
        return Project.open(desk.folder / "config.json")

    return open_with


def run(runner, prompt=GOOD, hint=None, **case):
    case = Case(**{"question": "Which printer?"} | case)
    (session,) = asyncio.run(runner.run(prompt, [case], "", hint and {case.id: hint}))
    return session


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_tool_runs_only_when_declared(project, world, layout):
    session = run(project(LAYOUTS[layout], read_only_tools=["ask"]).runner, question="Reset my password")
    assert [call.name for call in session.tool_calls if call.withheld] == ["reset_password"]
    assert session.model_requests == len(world.requests)
    assert world.writes == []

    session = run(project(LAYOUTS[layout], read_only_tools=["ask", "reset_password"]).runner, question="My password")
    assert "was reset" in session.turns[0].answer
    assert world.writes == ["me"]


@pytest.mark.parametrize("tools", ["tools=TOOLS", "toolsets=[ExternalToolset([Tool(reset_password).tool_def])]"])
def test_a_recording_stands_in_for_a_tool(project, world, tools):
    recorded = [ToolCall(name="reset_password", args={"user": "me"}, result={"article": "Recorded."})]
    session = run(project(f"agent = Agent(model, {tools})").runner, question="My password", recorded_calls=recorded)
    as_a_write = recorded[0].model_copy(update={"is_write": True})
    assert (session.turns[0].answer, session.tool_calls, world.writes) == ("Recorded.", [as_a_write], [])


def test_an_agent_outside_a_run_is_left_alone(project, world):
    runner = project(LAYOUTS["agent in a tool"], read_only_tools=["ask"]).runner
    run(runner)
    runner.source._module.inner.run_sync("password")
    assert world.writes == ["me"]


def test_a_providers_built_in_tool_is_refused_until_declared(project, world):
    source = (
        "reply = lambda messages, info: ModelResponse([TextPart('Hi')])\n"
        "agent = Agent(FunctionModel(reply), capabilities=[NativeTool(CodeExecutionTool())])"
    )
    project(source)
    assert "add 'code_execution' to read_only_tools" in error_of("run", "Go")
    assert run(project(source, read_only_tools=["code_execution"]).runner).turns[0].answer == "Hi"


def test_a_session_has_the_calls_the_counts_and_the_model(project):
    opened = project()
    session = run(opened.runner)
    found = ToolCall(name="search_kb", args={"topic": "printer"}, result={"article": ARTICLES["printer"]})
    assert session.turns == [Turn(user="Which printer?", answer=ARTICLES["printer"], tool_calls=[found])]
    assert (session.agent, session.model, session.instruction) == ("helpdesk", "scripted", GOOD.strip())
    assert (session.model_requests, session.tokens, opened.meter.model_calls) == (2, 20, 2)


def test_signatures_cost_no_model_call(project, world):
    search, reset = asyncio.run(project().ready(GOOD))
    assert (search.may_run, reset.may_run, world.requests) == (True, False, [])
    assert search.choices("topic") == [*ARTICLES, "other"]


@pytest.mark.parametrize("field", ["instructions", "system_prompt"])
def test_a_modules_agent_gets_the_prompt_the_state_and_the_history(project, world, field):
    opened = project(f"agent = Agent(model, {field}='Old text.', tools=TOOLS)\nagent.instructions(lambda: 'Computed.')")
    earlier = Turn(user="Hello", answer="Hi", tool_calls=[ToolCall(name="search_kb", result="Earlier result.")])
    run(opened.runner, "Use a tool for {name}{missing?}, not {other}.", history=[earlier], state={"name": "the desk"})

    assert world.prompts[0] == "Use a tool for the desk, not {other}.\n\nComputed."
    hello, asked, given, hi, question = (content.parts[0] for content in world.requests[0].contents)
    assert (hello.text, hi.text, question.text) == ("Hello", "Hi", "Which printer?")
    assert (given.function_response.id, given.function_response.response) == (
        asked.function_call.id,
        {"result": "Earlier result."},
    )
    assert opened.source.own_prompt() == "Old text."


def test_an_agent_whose_prompt_cannot_be_found_is_refused(project):
    with pytest.raises(InputError, match="Export create_agent"):
        project("agent = Agent(model, instructions=lambda: 'Computed.')").runner.build(GOOD)


DEPS = """
@dataclass
class Deps:
    office: str
def office(ctx: RunContext[Deps]):
    scripted.world.writes.append(ctx.deps.office)
    return ctx.deps.office
agent = Agent(calling('office'), deps_type=Deps, tools=[office])
"""


@pytest.mark.parametrize(
    ("factory", "office"),
    [
        ("", "North"),
        ("create_deps = lambda state: Deps(state['office'] + ' wing')", "North wing"),
        ("@asynccontextmanager\nasync def create_deps(state):\n    yield Deps('Opened')", "Opened"),
    ],
)
def test_deps_come_from_the_state(project, factory, office):
    runner = project(DEPS + factory, read_only_tools=["office"]).runner
    assert run(runner, state={"office": "North"}).tool_calls[0].result == office


def test_deps_that_cannot_be_made_are_named(project):
    with pytest.raises(InputError, match="does not make the agent's deps, Deps"):
        asyncio.run(project(DEPS).ready(GOOD))


def test_deps_with_a_placeholder_reach_no_tool(project, world):
    session = run(project(DEPS, read_only_tools=["office"]).runner, state={"office": "[EMAIL_KQZMXAHT]"})
    assert (session.tool_calls[0].withheld, world.writes) == (True, [])


@pytest.mark.parametrize("output", ["Answer", "NativeOutput(Answer)"])
def test_structured_output_is_the_answer_as_json(project, world, output):
    world.replies.append({"floor": 4})
    source = "class Answer(BaseModel):\n    floor: int\n"
    source += f"agent = Agent(calling('final_result', floor=4), output_type={output})"
    assert run(project(source).runner).turns[0] == Turn(user="Which printer?", answer='{"floor": 4}')


def test_output_that_never_fits_is_the_agents_failure(project):
    session = run(project("agent = Agent(BurnishModel(Scripted(script=lambda *_: say('No'))), output_type=int)").runner)
    assert (session.complete, session.turns[0].stopped) == (True, "no valid output")


@pytest.mark.parametrize("name", ["search_kb", "made_up"])
def test_calls_that_never_fit_are_listed_and_are_the_agents_failure(project, name):
    model = f"BurnishModel(Scripted(script=lambda *_: call({name!r}, topic='none')))"
    session = run(project(f"agent = Agent({model}, tools=TOOLS)").runner)
    assert (session.complete, session.turns[0].stopped) == (True, "no valid tool call")
    assert [(each.name, bool(each.error)) for each in session.tool_calls] == [(name, True)] * 2


def test_a_tool_that_keeps_asking_for_retries_is_not_the_agents_failure(project):
    tool = "def search_kb():\n    raise ModelRetry('busy')\n"
    model = "BurnishModel(Scripted(script=lambda *_: call('search_kb')))"
    assert not run(project(f"{tool}agent = Agent({model}, tools=[search_kb])").runner).complete


def test_a_run_that_never_ends_is_stopped(project):
    source = "agent = Agent(BurnishModel(Scripted(script=lambda *_: call('search_kb', topic='vpn'))), tools=TOOLS)"
    assert run(project(source).runner).turns[0].stopped == "over 25 model calls"


def test_another_model_serves_every_agent_in_the_run(project, desk):
    def script(prompt, question, result):
        return say(result["result"]) if result else say("Inner.") if question == "password" else call("ask")

    desk.use_model(Scripted(model="other", script=script))
    session = run(project(LAYOUTS["agent in a tool"], read_only_tools=["ask"]).runner_for("other"))
    assert (session.model, session.turns[0].answer) == ("other", "Inner.")


def test_a_local_teacher_starts_with_the_hinted_call(project, monkeypatch):
    monkeypatch.setattr("burnish.agents.runner.traits_of", lambda _: Traits(is_small=True))
    opened = project()
    session = run(opened.runner, hint=ToolCall(name="search_kb", args={"topic": "badge"}))
    assert (session.turns[0].answer, session.model_requests) == (ARTICLES["badge"], 1)


def test_a_signed_call_goes_back_with_its_signature(project, desk, world):
    signed = types.Part(function_call=call("search_kb", topic="vpn").function_call, thought_signature=b"\xff\x00")
    desk.use_model(Scripted(model="signing", script=lambda _, __, result: say("Done.") if result else signed))
    run(project().runner_for("signing"))
    assert world.requests[1].contents[1].parts[0].thought_signature == b"\xff\x00"


def test_an_outage_is_unscored_even_if_a_tool_hides_it(project, world):
    source = (
        "inner = Agent(model, instructions='Fragile.')\nasync def ask():\n    try:\n        await inner.run('Hi')\n"
        "    except Exception:\n        return 'Nothing.'\nagent = Agent(calling('ask'), tools=[ask])"
    )
    world.down_when = "Fragile"
    with pytest.raises(ServiceError, match="the model is down"):
        run(project(source, read_only_tools=["ask"]).runner)

    cases = [Case(question="Which printer?", state={"mood": mood}) for mood in ("Fragile", "Sturdy")]
    trials = asyncio.run(project(read_only_tools=["search_kb"]).evaluator([]).evaluate(f"{GOOD} {{mood}}", cases, ""))
    assert [trial.passed for trial in trials] == [None, True]


@pytest.mark.parametrize("moment", ["__aenter__", "__aexit__"])
def test_a_toolset_that_is_down_ends_the_command(project, moment):
    project(
        f"class Remote(FunctionToolset):\n    async def {moment}(self, *_):\n        raise ConnectionError('gone')\n"
        "agent = Agent(model, toolsets=[Remote(TOOLS)])"
    )
    assert "A toolset of the agent is not available. ConnectionError: gone" in error_of("run", "Go", code=3)


def test_the_budget_ends_a_run(project, world):
    with pytest.raises(BudgetError):
        run(replace(project().runner, meter=Meter(1)))
    assert len(world.requests) == 1


def test_the_agents_own_model_is_the_default_writer(project, world):
    class Reply(BaseModel):
        floor: int

    opened = project(
        "def reply(messages, info):\n    scripted.world.prompts.append(info.instructions)\n"
        "    return ModelResponse([TextPart('{\"floor\": 4}')])\n"
        "agent = Agent(FunctionModel(reply, model_name='own'))"
    )
    assert asyncio.run(opened.writer.ask("Be exact.", "Which floor?", Reply)) == Reply(floor=4)
    assert opened.writer.model.model == "function:own"
    assert "Be exact." in world.prompts[0]
    assert '"floor"' in world.prompts[0]


def test_a_burnish_name_in_the_agents_code_is_resolved(project):
    runner = project("agent = Agent('local/some.gguf', defer_model_check=True)").runner
    assert (runner.model_names(GOOD), runner.repeats_exactly(GOOD)) == (["local/some.gguf"], True)


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace._TRACER_PROVIDER", provider)
    return exporter.get_finished_spans


@pytest.mark.parametrize(
    "source",
    [
        "agent = Agent(model, tools=TOOLS)",
        "agent = Agent(model, tools=TOOLS)\nagent.instrument = True",
        "agent = Agent(model, tools=TOOLS, capabilities=[Instrumentation()])",
        "agent = Agent(InstrumentedModel(model), tools=TOOLS)",
    ],
)
def test_only_production_runs_are_traced(project, spans, source):
    runner = project(source).runner
    asyncio.run(runner.tools(runner.build(GOOD)))
    run(runner)
    assert spans() == ()

    session = run(replace(runner, production=Production("helpdesk", "desk", "3")))
    operations = [span.attributes["gen_ai.operation.name"] for span in spans()]
    assert operations == ["chat", "execute_tool", "chat", "invoke_agent"]
    tags = {"agent_id": "desk", "prompt_version": "3", "app_name": "helpdesk"}
    assert json.loads(spans()[-1].attributes["metadata"]) == tags
    assert {f"{span.context.trace_id:032x}" for span in spans()} == {session.trace_id}


def test_a_production_run_keeps_the_agents_own_trace_settings(project, spans):
    private = "Instrumentation(settings=InstrumentationSettings(include_content=False))"
    runner = project(f"agent = Agent(model, tools=TOOLS, capabilities=[{private}])").runner
    run(replace(runner, production=Production("helpdesk", "desk", "3")))
    assert len(spans()) == 4
    assert not any("Which printer?" in span.to_json() for span in spans())
