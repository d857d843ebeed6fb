"""A run's session holds what its user would have seen, whichever field of an event carries it."""

import asyncio

import pytest

from burnish.cases.case import Case
from burnish.core.errors import ServiceError
from burnish.core.session import Attachment, ToolCall, Turn
from burnish.wiring.project import Project
from scripted import GOOD

HEADER = '''
from google.adk.agents import LlmAgent
from google.adk.auth import AuthConfig
from google.adk.code_executors import UnsafeLocalCodeExecutor
from google.adk.models import BaseLlm, LlmResponse
from google.adk.planners import PlanReActPlanner
from google.adk.tools import FunctionTool, LongRunningFunctionTool, google_search
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.workflow import START, Workflow
from google.genai.types import ModelContent, Part
from fastapi.openapi.models import HTTPBearer
import pydantic_ai as pai
from pydantic_ai.models.function import FunctionModel
import scripted
from scripted import call

FARE = "Bicycles cost 7 euros."
GROUNDING = {"retrieval_queries": ["fare"], "grounding_chunks": [{"retrieved_context": {"text": FARE}}]}
IMAGE = Part.from_bytes(data=b"png", mime_type="image/png")

def reply(*parts, **fields):
    return LlmResponse(content=ModelContent(list(parts)) if parts else None, **fields)

def adk(*replies, name="desk", **fields):
    """Its model gives the replies in turn, and then the last again. A list is one streamed reply."""
    left = list(replies)
    class Model(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            scripted.world.requests.append(llm_request)
            given = left.pop(0) if len(left) > 1 else left[0]
            for each in given if isinstance(given, list) else [given]:
                yield each.model_copy(deep=True)
    return LlmAgent(name=name, model=Model(model="gemini-scripted"), **fields)

def pydantic(*parts, **fields):
    return pai.Agent(FunctionModel(lambda *_: pai.ModelResponse(list(parts))), **fields)

def fare():
    return {"rule": FARE}

ASKS = reply(call("fare")), reply(FARE)
'''
FARE = "Bicycles cost 7 euros."
SEARCH = ToolCall(name="built_in_search", args={"queries": ["fare"]}, result=[{"text": FARE}], built_in=True)


@pytest.fixture
def project(desk):
    def open_with(source, **config):
        desk.use_agent(f"{HEADER}\n{source}")
        desk.configure(**{"read_only_tools": ["fare", "desk"], "safe_callbacks": ["change"]} | config)
        return Project.open(desk.folder / "config.json")

    return open_with


@pytest.fixture
def run(project):
    def run(source, **case):
        return asyncio.run(project(source).runner.run(GOOD, [Case(question="A bicycle?", **case)], ""))[0]

    return run


@pytest.mark.parametrize(
    "source",
    [
        "agent = adk(reply(Part(text='Hm.', thought=True), FARE))",
        "agent = adk(reply('<think>Hm.</think>' + FARE))",
        "agent = adk(reply('/*PLANNING*/ Hm. /*FINAL_ANSWER*/' + FARE), planner=PlanReActPlanner())",
        "agent = adk([reply('Bicy', partial=True, usage_metadata={'total_token_count': 5}), reply(FARE)])",
        "agent = pydantic(pai.ThinkingPart('Hm.'), pai.TextPart(FARE))",
        "agent = pydantic(pai.TextPart('<think>Hm.</think>' + FARE))",
        "inner = adk(reply('<think>Hm.</think>' + FARE), name='inner')\n"
        "agent = adk(reply(call('inner', request='?')), tools=[AgentTool(inner, skip_summarization=True)])",
        "def fare(tool_context):\n    tool_context.actions.skip_summarization = True\n    return FARE\n"
        "agent = adk(reply(call('fare')), tools=[fare])",
        "def fare():\n    return FARE\nagent = Workflow(name='flow', edges=[(START, adk(reply('')), fare)])",
        "def change(callback_context, llm_response):\n    return reply(FARE)\n"
        "agent = adk(reply(error_code='SAFETY', finish_reason='SAFETY'), after_model_callback=change)",
        "agent = adk(*ASKS, tools=[FunctionTool(fare, require_confirmation=True)])",
        "agent = adk(reply('One moment.', call('fare')), reply(FARE), tools=[LongRunningFunctionTool(fare)])",
    ],
)
def test_the_answer_is_what_the_user_would_see(run, source):
    session = run(source)
    assert (session.turns[0].answer, session.turns[0].stopped, session.errors) == (FARE, None, 0)
    assert session.tokens != 5


@pytest.mark.parametrize(
    ("source", "stopped"),
    [
        ("agent = adk(reply('Bicycles', finish_reason='MAX_TOKENS'))", "MAX_TOKENS"),
        ("agent = adk(reply(error_code='PROHIBITED_CONTENT'))", "PROHIBITED_CONTENT"),
        (
            "def change(**_):\n    return reply(error_code='BLOCKED')\n"
            "agent = adk(reply(FARE), before_model_callback=change)",
            "BLOCKED",
        ),
    ],
)
def test_a_reply_that_was_cut_off_or_blocked_says_so(run, source, stopped):
    assert run(source).turns[0].stopped == stopped


def test_an_outage_that_comes_as_an_error_code_is_no_failure_of_the_prompt(run):
    with pytest.raises(ServiceError, match="UNAVAILABLE"):
        run("agent = adk(reply(error_code='UNAVAILABLE'))")


def test_a_search_is_evidence_and_no_write(project):
    opened = project("agent = adk(reply(FARE, grounding_metadata=GROUNDING), tools=[google_search])")
    tools = asyncio.run(opened.ready(GOOD))
    (trial,) = asyncio.run(opened.evaluator(tools).evaluate(GOOD, [Case(question="A bicycle?")], ""))
    assert (trial.calls, trial.writes, trial.verdict.grounding) == ([SEARCH], [], "grounded")
    assert [tool.may_run for tool in tools] == [True]


@pytest.mark.parametrize(
    "source",
    [
        "code = Part.from_executable_code(code='print(3 + 4)', language='PYTHON')\n"
        "agent = adk(reply(code, Part.from_code_execution_result(outcome='OUTCOME_OK', output='7'), FARE))",
        "agent = adk(reply('Adding.\\n```python\\nprint(3 + 4)\\n```'), reply(FARE), "
        "code_executor=UnsafeLocalCodeExecutor())",
        "agent = pydantic(pai.NativeToolCallPart('code_execution', {'code': 'print(3 + 4)'}, 'a'), "
        "pai.NativeToolReturnPart('code_execution', '7', 'a'), pai.TextPart(FARE))",
    ],
)
def test_code_that_ran_is_a_built_in_call(run, source):
    (turn,) = run(source).turns
    (call,) = turn.tool_calls
    assert (call.name, call.args, call.built_in, turn.answer) == (
        "code_execution",
        {"code": "print(3 + 4)"},
        True,
        FARE,
    )
    assert "7" in call.result


@pytest.mark.parametrize(("output", "found"), [("FARE", [FARE]), ("'a bicycle?'", [])])
def test_a_graphs_function_is_evidence_unless_it_repeats_what_was_said(run, output, found):
    source = f"def fare():\n    return {output}\nagent = Workflow(name='flow', edges=[(START, fare, adk(reply(FARE)))])"
    assert [call.result for call in run(source).tool_calls] == found


def test_a_built_in_call_is_never_replayed_as_a_function_call(run, world):
    read = ToolCall(name="fare", result={"rule": "Recorded."})
    history = [Turn(user="Hello", tool_calls=[SEARCH], answer="Hi.")]
    session = run("agent = adk(reply(FARE), tools=[fare])", history=history, earlier_calls=[SEARCH, read])
    shown = [
        part.function_call.name for each in world.requests[0].contents for part in each.parts if part.function_call
    ]
    assert (shown, session.turns[-1].tool_calls) == (["fare"], [SEARCH, read])


@pytest.mark.parametrize(
    "tool",
    [
        "def fare():\n    return None\nfare = LongRunningFunctionTool(fare)",
        "def fare(tool_context):\n    tool_context.request_confirmation(hint='Sure?')\n    return {'status': 'Asked.'}",
        "def fare(tool_context):\n    tool_context.request_credential(AuthConfig(auth_scheme=HTTPBearer()))",
    ],
)
def test_a_call_that_waits_for_a_person_gets_its_recording_or_ends_the_run(run, tool):
    source = f"{tool}\nagent = adk(*ASKS, tools=[fare])"
    assert run(source).turns[0] == Turn(user="A bicycle?", tool_calls=[ToolCall(name="fare", withheld=True)])

    recorded = [ToolCall(name="fare", result={"rule": FARE})]
    assert run(source, recorded_calls=recorded).turns[0] == Turn(user="A bicycle?", tool_calls=recorded, answer=FARE)


def test_a_write_that_needs_confirming_is_only_proposed(run, world):
    tool = "FunctionTool(scripted.reset_password, require_confirmation=True)"
    (call,) = run(f"agent = adk(reply(call('reset_password', user='me')), tools=[{tool}])").tool_calls
    assert (call.withheld, call.is_write, world.writes) == (True, True, [])


def test_a_calls_result_is_what_a_callback_made_of_it(run):
    source = (
        "def change(**_):\n    return {'rule': 'Free.'}\nagent = adk(*ASKS, tools=[fare], after_tool_callback=change)"
    )
    assert run(source).tool_calls[0].result == {"rule": "Free."}


MADE = Attachment(mime_type="image/png", data="cG5n")


@pytest.mark.parametrize(
    ("source", "sent"),
    [
        ("agent = adk(reply(IMAGE))", MADE),
        (
            "agent = pydantic(pai.FilePart(pai.BinaryImage(b'png', media_type='image/png')), pai.TextPart('Here.'))",
            MADE,
        ),
        (
            "def change(**_):\n    return reply(IMAGE)\nagent = adk(reply(FARE), after_model_callback=change)",
            Attachment(mime_type="image/png"),
        ),
        (
            "async def fare(tool_context):\n    await tool_context.save_artifact('fares.png', IMAGE)\n"
            "agent = adk(*ASKS, tools=[fare])",
            Attachment(name="fares.png"),
        ),
    ],
)
def test_a_file_in_an_answer_is_kept_only_if_the_model_made_it(run, source, sent):
    assert run(source).turns[0].answer_attachments == [sent]


BY_PLAN = """
class ByPlan(BaseToolset):
    async def get_tools(self, readonly_context=None):
        return [FunctionTool(fare)] if readonly_context.state["plan"] == "paid" else []
agent = adk(*ASKS, tools=[ByPlan()])
"""


def test_a_toolset_gets_each_cases_state_and_its_failure_leaves_only_that_case_unscored(desk, project):
    desk.use_cases([{"question": "A bicycle?", "state": {"plan": "paid"}}, {"question": "With no plan?"}])
    opened = project(BY_PLAN)
    tools = asyncio.run(opened.ready(GOOD))
    paid, stateless = asyncio.run(opened.evaluator(tools).evaluate(GOOD, opened.written_cases, ""))
    assert ([tool.name for tool in tools], paid.calls[0].result) == (["fare"], {"rule": FARE})
    assert (stateless.passed, stateless.session.model_requests) == (None, 0)
    assert "ByPlan is not available" in stateless.verdict.reason
