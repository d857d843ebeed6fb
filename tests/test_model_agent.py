"""An agent with no code: a model, a prompt and the tools' schemas."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from logged import saved

from burnish.agents.tool_schemas import LoggedTools, logged_tools, read_tools
from burnish.core.session import Session, ToolCall, Turn
from conftest import as_json, burnish, error_of
from judging import document_of, grade, graded_steps
from orders import FLAWED, ORDER, RASH, RIGHT, SCHEMAS, confirmed, transcript, use_orders


@pytest.fixture(autouse=True)
def no_code(desk):
    use_orders(desk, has_code=False)


def log(count=24, **fields):
    return saved(transcript(number, **fields) for number in range(count))


def declared(request):
    return {each.name: each for tool in request.config.tools for each in tool.function_declarations}


@pytest.mark.parametrize("schemas", ["logged", "tools_path", "inferred"])
def test_logs_alone_are_enough_for_a_cycle_and_for_every_command_after_it(desk, world, schemas):
    if schemas == "tools_path":
        desk.configure(tools_path=desk.write("tools.json", SCHEMAS).name)
    source = log(tools=SCHEMAS if schemas == "logged" else None)
    assert (as_json("cycle", "--from", source, "--dry-run")["within_budget"], world.requests) == (True, [])

    (result,) = as_json("cycle", "--from", source)["cycles"]
    assert (result["outcome"], as_json("prompt", "show")["text"].strip()) == ("promoted", RIGHT.strip())
    assert world.requests[0].config.system_instruction.strip() == FLAWED.strip(), "nothing is added to the prompt"

    world.requests.clear()
    assert "calls cancel_order" in desk.gate(RIGHT + RASH, code=1)["reasons"][0]
    tool = declared(world.requests[-1])["cancel_order"]
    if schemas == "inferred":
        assert (tool.description, tool.parameters_json_schema["required"]) == ("", ["order", "refund"])
    else:
        assert (tool.description, tool.parameters_json_schema) == ("It is cancel_order.", ORDER)
    assert as_json("status")["version"] == 2
    assert burnish("doctor").exit_code == 0
    assert as_json("report", source)["quality"] == 0
    assert as_json("run", "Please cancel order A1")["turns"][0]["tool_calls"][0]["withheld"]


def test_a_read_with_no_recording_ends_the_step_and_is_scored(desk):
    desk.configure(prompts_path="prompt.txt", tools_path=desk.write("tools.json", SCHEMAS).name, scorers=[])
    recorded = confirmed(1)["history"][0]["tool_calls"]
    desk.use_cases([{"question": "The status of A1?", "recorded_calls": recorded}])
    judge = desk.use_judge(lambda document: grade(task="a1" not in str(document), reason="No such order."))

    assert desk.gate(RIGHT, "--no-worse", code=0)["outcome"] == "promote"
    assert "No such order." in desk.gate(f"{RIGHT}Mumble.", "--no-worse", code=1)["reasons"][0]
    sent = [graded_steps(document_of(request)) for request in judge.requests]
    assert [{"step": 0, "call": 'get_order(order="a1")', "proposed": True}] in sent


@pytest.mark.parametrize(
    ("prompts", "cause"),
    [([None] * 3, "None of the 3 logged sessions has a system prompt"), (["A.", "B.", "C."], "3 different system")],
)
def test_logs_with_no_one_prompt_are_named(world, prompts, cause):
    source = saved(transcript(number, prompt=prompt) for number, prompt in enumerate(prompts))
    assert cause in error_of("cycle", "--from", source)
    assert "There is no prompt yet" in error_of("prompt", "show")
    assert world.requests == []


def test_a_dry_run_does_not_make_a_logged_prompt_the_live_one():
    as_json("cycle", "--from", log(), "--dry-run")
    assert "There is no prompt yet" in error_of("prompt", "show")


def test_no_model_id_is_named(desk):
    desk.configure(model_id=None)
    for command in (["cycle", "--from", log(3)], ["gate", "prompt.txt"], ["run", "Hi"]):
        assert "the config needs model_id" in error_of(*command)
    assert "needs model_id" in burnish("doctor").stdout


def test_tools_path_beside_agent_module_is_refused(desk):
    use_orders(desk)
    desk.configure(tools_path=desk.write("tools.json", SCHEMAS).name)
    assert "tools_path is for an agent with no code" in error_of("run", "Hi")


@pytest.mark.parametrize(
    "document",
    [
        SCHEMAS,
        {"tools": SCHEMAS},
        [each["function"] for each in SCHEMAS],
        [{"name": each["function"]["name"], "input_schema": ORDER} for each in SCHEMAS],
    ],
)
def test_the_forms_of_a_tools_file(desk, document):
    tools = read_tools(desk.write("tools.json", document))
    assert [(tool.name, tool.parameters) for tool in tools] == [("get_order", ORDER), ("cancel_order", ORDER)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("[{", "not valid JSON"),
        ({"get_order": ORDER}, "expected a JSON list of tool schemas"),
        (["get_order"], "item 1: expected"),
        ([SCHEMAS[0], SCHEMAS[0]], "item 2: an earlier tool is also named 'get_order'"),
        ([{"name": "get_order", "parameters": "order"}], "item 1: its parameters must be a JSON Schema"),
        ([{"name": "get_order", "paramters": ORDER}], "item 1: unknown key 'paramters'"),
    ],
)
def test_a_bad_tools_file_is_named(desk, world, content, cause):
    if content:
        desk.write("tools.json", content)
    desk.configure(tools_path="tools.json")
    assert cause in error_of("cycle", "--from", log(3))
    assert world.requests == []


LEAVES = [st.booleans(), st.integers() | st.floats(allow_nan=False), st.just("quokka")]
ARGUMENTS = st.sampled_from([*LEAVES, *map(st.lists, LEAVES)]).flatmap(
    lambda values: st.lists(st.dictionaries(st.sampled_from("abc"), values), min_size=1)
)


@given(ARGUMENTS)
def test_an_inferred_schema_accepts_every_logged_call_and_holds_none_of_their_values(arguments):
    turn = Turn(user="?", tool_calls=[ToolCall(name="tool", args=args, result="ok") for args in arguments])
    (tool,) = logged_tools([Session(session_id="s", turns=[turn])], LoggedTools()).tools
    assert all(Draft202012Validator(tool.parameters).is_valid(args) for args in arguments)
    assert "quokka" not in tool.model_dump_json()
