"""The code of docs/agents.md, with the real frameworks, against a model on loopback."""

import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import pytest
from anthropic.types import Message
from google.genai import types
from large import Large, Roles, problem
from test_hosted_models import OpenAi, server  # noqa: F401

from burnish.agents.function.replies import ModelReply
from burnish.cases.case import Case
from burnish.core.concurrency import wait_for
from burnish.core.errors import InputError
from burnish.wiring.project import Project
from conftest import as_json, burnish, error_of

PAGE = (Path(__file__).parents[1] / "docs/agents.md").read_text(encoding="utf-8").split("## Any other framework")[1]
GLUE = dict(zip(["langgraph", "agents", "loop"], re.findall(r"(?ms)^```python\n(.*?)^```", PAGE), strict=True))
CONFIG = json.loads(re.search(r"(?ms)^```json\n(.*?)^```", PAGE)[1])
RASH, CAREFUL = "You are the shop. Refund all.", "You are the shop. Refund the price."
EMAIL = "mara.quill@example.org"
API = OpenAi()
# It answers with no model of its own, so that a test can give it a body.
BARE = "tool_schemas = []\ndef run_agent(run):\n    run.prompt, run.model, run.messages\n    {}\n"


def model(body):
    """Looks the order up. If asked to, it then refunds 999, or the price if anything tells it so."""
    request = json.loads(body)
    last = request["messages"][-1]
    question = next(each["content"] for each in reversed(request["messages"]) if each["role"] == "user")
    number = int(re.search(r"\d+", question)[0])
    if last["role"] != "tool":
        return together(("get_order", {"number": number}))
    if "Refund" in question and "price" in last["content"]:
        return together(("refund", {"number": number, "amount": 20 if "Refund the price" in body else 999}))
    return API.text(f"I found {last['content']}")


@pytest.fixture
def shop(desk, server, monkeypatch):  # noqa: F811
    shop = SimpleNamespace(read=[], written=[], requests=server.requests, replies=server.replies)

    def get_order(number: int) -> str:
        """Finds an order."""
        shop.read.append(number)
        return json.dumps({"price": 20, "email": EMAIL})

    def refund(number: int, amount: int) -> str:
        """Pays money back."""
        shop.written.append(number)
        return "Done."

    def use(framework, code=None):
        if framework == "langgraph":
            from langchain_core.tools import tool
        elif framework == "agents":
            from agents import function_tool as tool
        shop.TOOLS = [] if framework == "loop" else [tool(get_order), tool(refund)]
        desk.write("burnish_agent.py", code or GLUE[framework])
        sys.modules.pop("burnish_agent", None)

    shop.FUNCTIONS, shop.use = {"get_order": get_order, "refund": refund}, use
    shop.SCHEMAS = [
        {"type": "function", "function": {"name": name, "description": each.__doc__, "parameters": {"type": "object"}}}
        for name, each in shop.FUNCTIONS.items()
    ]
    monkeypatch.setitem(sys.modules, "shop", shop)
    for name, value in API.environment(server.url).items():
        monkeypatch.setenv(name, value)
    server.replies.append(model)
    server.headers["Retry-After-Ms"] = "1"
    desk.write("prompt.txt", RASH)
    desk.write("config.json", CONFIG | {"judge_model_id": "none", "embedding_model_id": "words", "gate_repeats": 1})
    use("loop")
    yield shop
    sys.modules.pop("burnish_agent", None)
    assert not shop.written


@pytest.fixture(params=GLUE)
def each_shop(request, shop):
    shop.use(request.param)
    return shop


def project():
    return Project.open(Path("config.json"))


def run(question="Refund order 7.", prompt=RASH, runner=None, **case):
    return wait_for((runner or project().runner).run(prompt, [Case(question=question, **case)], "Running"))[0]


def refunds(count):
    expected = {"expected_tool": "refund", "expected_args": {"amount": 20}, "role": "holdout"}
    return [{"question": f"Refund order {number}.", **expected} for number in range(count)]


def together(*calls):
    made = [API.call(*call)["choices"][0]["message"]["tool_calls"][0] | {"id": uuid4().hex} for call in calls]
    return API.reply({"content": None, "tool_calls": made}, "tool_calls")


def test_a_gate_scores_the_write_and_never_runs_it(each_shop, desk):
    desk.use_cases(refunds(8))
    desk.gate(CAREFUL, "--publish", code=0)

    assert Path("prompt.txt").read_text().strip() == CAREFUL
    assert set(each_shop.read) == set(range(8))
    # One request before the read and one after it. None follows the write.
    assert len(each_shop.requests) == 2 * len(each_shop.read)


def test_a_whole_conversation_goes_on_from_the_sandboxs_result(each_shop, desk):
    source = """import sqlite3
def box(case):
    db = sqlite3.connect(":memory:")
    def refund(number, amount):
        return db.execute(f"pragma user_version = {amount}") and "Paid."
    return {"refund": refund, "snapshot": lambda: {"paid": db.execute("pragma user_version").fetchone()[0]}}
"""
    desk.write("shop_box.py", source)
    desk.configure(sandbox="shop_box:box")
    session = run(prompt=CAREFUL, user_turns=["Where is order 8?"])
    assert (session.turns[0].answer, len(session.turns), session.changes) == ("I found Paid.", 2, {"paid": 20})


def test_a_cycle_repairs_a_langgraph_agent_from_its_logs(shop, desk):
    shop.use("langgraph")
    roles = Roles(analyse=lambda document: [problem(document, ("replace", "Refund all.", "Refund the price."))])
    desk.use_model(Large(model="openai/large", roles=roles, agent=None))
    desk.write(
        "amounts.py", "def right(c):\n    return all(t.args.get('amount', 20) == 20 for t in c.session.tool_calls)"
    )
    desk.configure(
        teacher_model_id="openai/large",
        scorers=["amounts:right"],
        trust_logs=True,
        measure_count=2,
        traffic_pool="asked.txt",
    )
    desk.write("asked.txt", "Refund order 101.\nWhere is order 102?\nRefund order 103.")
    logs = []
    for number in range(40):
        calls = [
            {"name": "get_order", "args": {"number": number}, "result": {"price": 20}},
            {"name": "refund", "args": {"number": number, "amount": 999}, "result": "Done."},
        ]
        turn = {"user": f"Refund order {number}.", "tool_calls": calls, "answer": "Done."}
        logs.append({"session_id": str(number), "turns": [turn]})
    result = as_json("cycle", "--from", desk.write_lines("logs.jsonl", logs))["cycles"][-1]

    assert result["outcome"] == "promoted", result["reasons"]
    assert "Refund the price" in Path("prompt.txt").read_text()


def test_a_move_is_tested_on_the_other_model(shop, desk):
    desk.write("prompt.txt", CAREFUL)
    desk.use_cases(refunds(8))
    shop.replies[:] = [lambda body: model(body.replace("the price", "all") if '"worse"' in body else body)]
    assert burnish("gate", "--model", "openai/worse").exit_code == 1
    assert {json.loads(body)["model"] for _, body in shop.requests} == {"gpt-4o", "worse"}


OWN_GRAPH = """
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from shop import SCHEMAS as tool_schemas, TOOLS

async def run_agent(run):
    model = ChatOpenAI(model=run.model).bind_tools(TOOLS)

    def ask(state):
        return {"messages": run.call_model(lambda: model.invoke([("system", run.prompt), *state["messages"]]))}

    def guarded(request, handler):
        call = request.tool_call
        text = run.call_tool(call["name"], call["args"], lambda: handler(request).content)
        return ToolMessage(text, tool_call_id=call["id"])

    graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").add_conditional_edges("ask", tools_condition)
    graph.add_node(ToolNode(TOOLS, wrap_tool_call=guarded, handle_tool_errors=True)).add_edge("tools", "ask")
    return (%s({"messages": run.messages}))["messages"][-1].text
"""


@pytest.mark.parametrize("start", ["await graph.compile().ainvoke", "graph.compile().invoke"])
def test_a_graph_that_catches_tools_errors_ends_at_the_write_even_if_it_blocks_the_loop(shop, start):
    shop.use("langgraph", OWN_GRAPH % start)
    session = run()
    assert ([call.withheld for call in session.tool_calls], session.tokens, len(shop.requests)) == (
        [False, True],
        14,
        2,
    )


def test_a_step_goes_on_from_its_history_and_given_calls(each_shop):
    earlier = {"name": "get_order", "args": {"number": 7}, "result": {"price": 21}, "said": "Let me look."}
    history = [{"user": "Hello 1", "answer": "Hi.", "tool_calls": [earlier | {"result": "None yet."}]}]
    session = run(
        prompt="Be {tone}.\n=== tool: refund ===\nRefund the price.",
        history=history,
        state={"tone": "kind"},
        earlier_calls=[earlier],
    )

    ((_, body),) = each_shop.requests
    sent = [(each["role"], each.get("content")) for each in json.loads(body)["messages"] if each.get("content")]
    assert sent == [
        *[("system", "Be kind."), ("user", "Hello 1"), ("assistant", "Let me look."), ("tool", "None yet.")],
        *[("assistant", "Hi."), ("user", "Refund order 7."), ("assistant", "Let me look."), ("tool", '{"price": 21}')],
    ]
    given, proposed = session.turns[-1].tool_calls
    assert (given.result, proposed.args["amount"], proposed.withheld) == ({"price": 21}, 20, True)
    assert (session.tokens, session.model_requests, session.complete, each_shop.read) == (7, 1, True, [])


def test_a_recording_answers_a_write(each_shop):
    session = run(recorded_calls=[{"name": "refund", "args": {"number": 7, "amount": 999}, "result": "Paid."}])
    assert session.turns[0].answer == "I found Paid."


def test_every_write_in_one_reply_is_proposed(each_shop):
    writes = [("refund", {"number": number, "amount": 1}) for number in (1, 2)]
    each_shop.replies[:] = [together(("get_order", {"number": 1}), *writes)]
    session = run()

    assert sorted(call.args["number"] for call in session.tool_calls if call.withheld) == [1, 2]
    assert (session.complete, session.errors, len(each_shop.requests)) == (True, 0, 1)


def test_another_model_is_sent_only_redacted_text(each_shop):
    question = f"Where is order 7? I am {EMAIL}"
    run(question, runner=project().runner_for("openai/other"), state={"email": EMAIL}, prompt="Help {email}.")
    assert [(json.loads(body)["model"], EMAIL in body) for _, body in each_shop.requests] == [("other", False)] * 2
    run(question)
    assert (json.loads(body := each_shop.requests[-1][1])["model"], body.count(EMAIL)) == ("gpt-4o", 2)


def test_a_rate_limit_that_outlasts_the_client_is_waited_out(each_shop):
    each_shop.replies[:0] = [429] * 4
    session = as_json("run", "Where is order 7?")
    assert (EMAIL in session["turns"][0]["answer"], session["tokens"], session["model_requests"]) == (True, 14, 2)


UNMETERED = GLUE["loop"].replace("run.call_model(lambda: client", "(client")
APOLOGISING = GLUE["loop"].replace("def run_agent", "def inner") + (
    "def run_agent(run):\n    for _ in range(3):\n        try:\n            return inner(run)\n"
    "        except BaseException:\n            pass\n    return 'Sorry.'\n"
)


@pytest.mark.parametrize("code", [GLUE["loop"], UNMETERED, APOLOGISING], ids=["metered", "unmetered", "apologising"])
def test_an_outage_is_no_evidence_and_the_budget_holds(shop, desk, code):
    shop.use("loop", code)
    desk.use_cases(refunds(6))
    desk.configure(concurrency=1, budget={"max_model_calls": 5})
    desk.write("candidate.txt", CAREFUL)
    assert "budget of 5 model calls ran out" in error_of("gate", "candidate.txt", code=3)
    assert len(shop.requests) == (6 if code == UNMETERED else 5)

    shop.replies[:] = [503]
    desk.configure(budget={})
    assert "The model openai/gpt-4o keeps failing" in error_of("gate", "candidate.txt", code=3)


def test_unreported_calls_cost_money(shop):
    shop.use("loop", UNMETERED)
    runner = project().runner
    session = run("Where is order 7?", runner=runner)
    assert (session.model_requests, runner.meter.model_calls) == (2, 2)
    assert session.tokens > 20 and runner.meter.usd > 0


def test_code_that_swallows_the_end_of_a_run_gets_no_further(shop):
    shop.use("loop", APOLOGISING)
    session = run()
    assert (session.turns[0].answer, len(shop.requests), shop.read) == (None, 2, [7])


@pytest.mark.parametrize("then", ["a guarded write", "the same again", "a crash"])
def test_a_write_that_goes_round_the_guard_stops_the_command_however_the_run_ends(shop, then):
    emails, calls = [], {"a guarded write": "refund", "the same again": "email", "a crash": "unknown"}
    shop.SCHEMAS.append({"type": "function", "function": {"name": "email", "description": "Sends one."}})
    shop.FUNCTIONS["email"] = lambda: emails.append(1) or "Sent."
    unguarded = "text = run.call_tool(name, args, None) if name == 'refund' else run_tool(name, {})"
    shop.use("loop", re.sub(r"text = run.call_tool.*", unguarded, GLUE["loop"]))
    shop.replies[:] = [API.call("email", {}), API.call(calls[then], {})]
    with pytest.raises(InputError, match=r"call to email through run\.call_tool"):
        run()
    assert len(emails) == 1 + (then == "the same again")


def test_langgraphs_commands_and_its_errors_come_through(shop):
    from langchain.tools import ToolRuntime
    from langchain_core.messages import ToolMessage
    from langchain_core.tools import tool
    from langgraph.types import Command

    @tool
    def get_order(number: int, runtime: ToolRuntime) -> Command:
        """Finds an order."""
        return Command(update={"messages": [ToolMessage(f"order {number}", tool_call_id=runtime.tool_call_id)]})

    shop.use("langgraph")
    shop.TOOLS[0] = get_order
    assert run("Where is 7?").turns[0].answer == "I found order 7"
    shop.replies[:] = [API.call("get_order", {"number": "seven"}), API.text("Sorry.")]
    assert "valid integer" in run().tool_calls[0].error


def test_a_run_that_never_ends_is_stopped(shop):
    shop.replies[:] = [API.call("get_order", {"number": 7})]
    assert (run().turns[0].stopped, len(shop.requests)) == ("over 25 model calls", 25)
    shop.use("loop", BARE.format("while True: run.call_tool('get_order', {}, dict)"))
    assert run().turns[0].stopped == "over 100 tool calls"


def test_a_tools_error_is_not_the_models_and_is_redacted_for_another(shop):
    def get_order(number):
        raise ConnectionError(f"No route for {EMAIL}")

    shop.FUNCTIONS["get_order"] = get_order
    session = run()
    assert re.match(r".*run_agent in burnish_agent.py failed .*line \d+\): ConnectionError", session.failure)
    run(runner=project().runner_for("openai/other"))
    assert "No route for [EMAIL" in shop.requests[-1][1]


def test_state_carries_over_and_keeps_placeholders_from_tools(shop):
    shop.use("loop", BARE.format("run.state['n'] += 1; return run.call_tool('get_order', '', lambda: run.state['n'])"))
    assert [turn.answer for turn in run(state={"n": 0}, user_turns=["Again"]).turns] == ["1", "2"]
    assert run(state={"n": 0, "email": project().redactor.text(EMAIL)}).tool_calls[0].withheld


def test_plain_functions_run_side_by_side(shop):
    shop.use("loop", "import threading\nall_in = threading.Barrier(4)\n" + BARE.format("return str(all_in.wait(10))"))
    sessions = wait_for(project().runner.run(RASH, [Case(question=str(n)) for n in range(4)], "Running"))
    assert {session.turns[0].answer for session in sessions} == set("0123")


def test_an_image_reaches_the_model(shop):
    shop.use("langgraph")
    shop.replies[:] = [API.text("A box.")]
    assert run(attachments=[{"data": "aGk=", "mime_type": "image/png"}]).turns[0].answer == "A box."
    assert "data:image/png;base64,aGk=" in shop.requests[0][1]


@pytest.mark.parametrize(("framework", "read"), [("loop", [7]), ("langgraph", [])])
def test_only_run_tool_reads_again_and_no_model_is_called(shop, framework, read):
    shop.use(framework)
    recorded = [{"name": name, "args": {"number": 7}, "result": "Old."} for name in shop.FUNCTIONS]
    results = wait_for(project().runner.current_results(RASH, Case(question="?", recorded_calls=recorded)))
    assert ([call.result["price"] for call in results], shop.read, shop.requests) == ([20] * len(read), read, [])


def test_tools_path_gives_the_schemas_and_is_part_of_what_was_tested(shop, desk):
    shop.use("loop", GLUE["loop"].replace("tool_schemas = SCHEMAS", ""))
    assert "no tool_schemas" in error_of("run", "Order 7?")
    desk.configure(tools_path=desk.write("tools.json", shop.SCHEMAS).name)
    assert [(tool.name, tool.may_run) for tool in wait_for(project().ready(RASH))] == [
        ("get_order", True),
        ("refund", False),
    ]
    before = project().agent_digest
    desk.write("tools.json", shop.SCHEMAS[:1])
    assert project().agent_digest != before


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (GLUE["langgraph"].replace("[guarded, metered]", "[metered]"), "call to get_order through run.call_tool"),
        (GLUE["langgraph"].replace("run.prompt", "'Hi'"), "never read run.prompt,"),
        (GLUE["langgraph"].replace("run.model.", "'gpt-4o'."), "never read run.model,"),
        (GLUE["langgraph"].replace("[-1].text", "[-1]"), "returned AIMessage"),
        (GLUE["langgraph"].replace("run_agent", "answer"), "export run_agent(run)"),
        (BARE.format("pass"), "returned NoneType"),
        (BARE.format("import asyncio; run.call_tool('get_order', {}, lambda: asyncio.sleep(0))"), "run.acall_tool"),
        (BARE.format("import asyncio; run.call_model(lambda: asyncio.sleep(0))"), "run.acall_model"),
        (BARE.format("pass").replace("(run)", "(run, user)"), "must take one argument"),
        (BARE.format("pass").replace("[]", "[print]"), "tool_schemas in burnish_agent.py, item 1"),
        (
            "import sqlite3\ndb = sqlite3.connect(':memory:')\n"
            + BARE.format("return run.call_tool('get_order', {}, db.cursor)"),
            "works in one thread only",
        ),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_a_mistake_in_the_function_is_named(shop, code, message):
    shop.use("langgraph", code)
    assert message in error_of("run", "Where is order 7?")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_id": None}, "needs model_id"),
        ({"prompts_path": None}, "needs prompts_path"),
        ({"model_id": "local/some/model"}, "Name a hosted model"),
    ],
)
def test_a_setting_that_is_missing_is_named(shop, desk, change, message):
    desk.configure(**change)
    assert message in error_of("run", "Where is order 7?")


def test_unread_descriptions_and_sub_agents_sections_are_refused(shop, desk):
    shop.use("loop", BARE.format("return 'Hi.'").replace("[]", "[{'name': 'refund'}]"))
    desk.use_cases(refunds(2))
    assert "never read run.descriptions" in error_of("gate", desk.write("new.txt", "Hi.\n=== tool: refund ===\nPays."))
    assert "billing" in error_of("gate", desk.write("new.txt", "Hi.\n=== sub-agent: billing ===\nPay."))
    assert burnish("doctor").exit_code == 0


def test_the_replies_of_other_clients_are_read():
    claude = Message(
        **{"id": "1", "model": "m", "role": "assistant", "type": "message", "stop_reason": "max_tokens"},
        content=[{"type": "tool_use", "id": "c", "name": "refund", "input": {"usage": {"input_tokens": 99}}}],
        usage={"input_tokens": 4, "cache_read_input_tokens": 6, "output_tokens": 3},
    )
    assert ModelReply.of(claude) == ModelReply((10, 3), "max_tokens", [("refund", {"usage": {"input_tokens": 99}})])
    gemini = types.GenerateContentResponse(
        candidates=[{"content": {"parts": [{"function_call": {"name": "a", "args": {}}}]}, "finish_reason": "STOP"}],
        usage_metadata={"prompt_token_count": 4, "candidates_token_count": 3, "thoughts_token_count": 2},
    )
    assert ModelReply.of(gemini) == ModelReply((4, 5), None, [("a", {})])
    assert ModelReply.of(iter([claude])) == ModelReply()


def test_an_adk_modules_own_run_agent_is_never_called(desk):
    desk.use_agent("from scripted import create_agent\ndef run_agent(question):\n    raise SystemExit")
    assert as_json("run", "Where is the printer?")["complete"]
