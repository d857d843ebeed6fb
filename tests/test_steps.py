"""Cutting conversations into step cases, and running an agent from the middle of one."""

import asyncio
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from logged import by_id, captured, saved

from burnish.cases.case import Case
from burnish.cases.mining import ScoredSession, mine
from burnish.cases.steps import Cutter
from burnish.cases.user_cap import within_user_cap
from burnish.core.session import Session, ToolCall, Turn
from burnish.gate.cases import GateCases
from burnish.logs.chat_records import Recent, transcript_of
from burnish.logs.transcripts import to_session
from burnish.wiring.project import Project
from conftest import as_json
from orders import FLAWED, RASH, RIGHT, SCHEMAS, seen_in, transcript, use_orders

READS = ["get_order"]
HEADER = """
from dataclasses import dataclass
from google.adk.agents import LlmAgent, LoopAgent
from google.adk.tools.agent_tool import AgentTool
from pydantic_ai import Agent, RunContext
from burnish.models.pydantic_ai.served import BurnishModel
from orders import *

def moving(move):
    return Clerk(move=lambda _, request: move(seen_in(request)))
"""


def test_conversations_that_share_their_longest_message_are_still_on_both_sides():
    sessions = [conversation(number) for number in range(20)]
    for session in sessions:
        session.turns[1] = session.turns[1].model_copy(update={"user": "Yes, every detail looks correct, go ahead"})
    mined = mine([ScoredSession(session, 1) for session in sessions], [], None, "c", harmless=READS)
    assert min(len(mined.failures), len({case.conversation for case in mined.held_out})) >= 5


@pytest.mark.parametrize(
    ("first", "given"),
    [
        (ToolCall(name="get_order", result="Found."), 1),
        (ToolCall(name="transfer_to_agent", args={"agent_name": "orders"}), 0),
        (ToolCall(name="orders", result="Cancel it.", by_agent=True), 0),
    ],
    ids=["a read", "a transfer", "an agent as a tool"],
)
def test_a_write_after_a_hand_over_is_tested_from_before_it(first, given):
    turn = Turn(user="Cancel it.", tool_calls=[first, ToolCall(name="cancel_order", result="Done.")], answer="Done.")
    session = Session(session_id="s", turns=[turn])
    assert len(Cutter(session, READS).case(session.steps[1]).earlier_calls) == given


AGENTS = {
    "adk": "",
    "pydantic-ai": "def create_agent(prompt):\n"
    "    return Agent(BurnishModel(Clerk()), instructions=prompt, tools=[get_order, cancel_order])",
    "no code": None,
}
LOGGED = ["Please cancel order A1", "Let me look.", "get_order", {"status": "logged"}, "Shall I cancel it?", "Yes"]


def conversation(number=1, **fields):
    return to_session(transcript_of(transcript(number, **fields), Recent()))


def write_step(session):
    step = next(step for step in session.steps if step.call and step.call.name == "cancel_order")
    return Cutter(session, [*READS, "clerk"]).case(step)


@pytest.fixture
def run(desk):
    use_orders(desk)

    def ran(source, case, prompt=RIGHT, **settings):
        if source is None:
            use_orders(desk, has_code=False)
            desk.configure(tools_path=desk.write("tools.json", SCHEMAS).name, prompts_path="prompt.txt")
        else:
            desk.use_agent(HEADER + source + ("\ndel create_agent" if "root_agent" in source else ""))
        desk.configure(**settings)
        return asyncio.run(Project.open(desk.folder / "config.json").evaluator([]).evaluate(prompt, [case], ""))[0]

    return ran


def calls_of(trial):
    return [(call.name, call.withheld) for call in trial.calls]


CALLS = st.lists(st.sampled_from(["get_order", "cancel_order", "transfer_to_human"]), max_size=5)


@given(st.lists(CALLS, min_size=1, max_size=4), st.sampled_from([True, False, None]))
def test_every_write_and_the_step_before_it_are_taken_whatever_the_outcome(names, outcome):
    turns = [
        Turn(user=f"Turn {n}", answer="Done.", tool_calls=[ToolCall(name=name, result="ok") for name in each])
        for n, each in enumerate(names)
    ]
    session = Session(session_id="s", turns=turns)
    cases = Cutter(session, READS).telling_steps(outcome)
    places = [(len(case.history), len(case.earlier_calls)) for case in cases]

    for step in session.steps:
        if step.call and step.call.name not in READS:
            assert cases[places.index((step.turn, step.position))].logged.call.name == step.call.name
            assert not step.turn or any(case.logged.answer and len(case.history) == step.turn - 1 for case in cases)
    assert [case.id for case in cases] == [case.id for case in Cutter(session, READS).telling_steps(None)]
    assert (len({case.id for case in cases}), len({case.conversation for case in cases})) == (len(cases), 1)
    assert all(case.history == turns[: len(case.history)] for case in cases)


def test_failures_after_a_yes_are_mined_and_a_conversation_stays_on_one_side():
    mined = mine([ScoredSession(conversation(n), 1) for n in range(20)], [], None, "c", harmless=READS)
    failing, held_out = (
        {case.conversation for case in side} for side in (mined.cases[: len(mined.failures)], mined.held_out)
    )

    assert {(each.case.question, each.case.logged.call.name) for each in mined.failures} == {("Yes", "cancel_order")}
    assert (len(failing) + len(held_out), failing & held_out) == (20, set())
    assert min(len(failing), len(held_out)) >= 5
    assert sum(case.category == "before cancel_order" for case in mined.held_out) == len(held_out)


def test_a_user_is_capped_by_conversations_and_each_keeps_all_of_its_steps():
    users = ["heavy"] * 12 + [f"user {n}" for n in range(20)]
    steps = [Cutter(conversation(n, user_id=user), READS).telling_steps(None) for n, user in enumerate(users)]
    cases = [case.model_copy(update={"role": "holdout"}) for each in steps for case in each]

    for kept, conversations in ((within_user_cap(cases, 21), 3), (GateCases.of(cases).held_out, 4)):
        assert sum(case.user == "heavy" for case in kept) == conversations * len(steps[0])
        assert sum(case.user != "heavy" for case in kept) == 20 * len(steps[0])


def test_a_cycle_repairs_a_write_that_never_runs_and_counts_by_conversation(desk, world):
    use_orders(desk)
    desk.configure(measure_count=1, traffic_pool=desk.write("pool.txt", "Please cancel order A999").name)
    (result,) = as_json("cycle", "--from", saved(map(transcript, range(24))))["cycles"]

    assert (result["outcome"], as_json("prompt", "show")["text"], world.writes) == ("promoted", RIGHT, [])
    gate = json.loads((Path(result["report_dir"]) / "gate.json").read_text())
    held_out = {case["conversation"] for case in as_json("golden", "list")["cases"] if case["role"] == "holdout"}
    assert (gate["held_out_cases"], gate["held_out_steps"]) == (len(held_out), 3 * len(held_out))
    assert (gate["p_value"], gate["before"]["scored"]) == (0.5 ** len(held_out), len(held_out))
    assert json.loads((desk.folder / ".burnish/gates/wear.json").read_text())["uses"] == dict.fromkeys(held_out, 1)

    page = Path(result["page"]).read_text()
    assert all(text in page for text in ("Proposed, and not run.", "Let me look.", "Shall I cancel it?", "voucher"))

    golden = as_json("golden", "list")["cases"]
    as_json("golden", "export", "exported.json")
    as_json("golden", "reset")
    assert as_json("golden", "import", "exported.json")["cases"] == golden


@pytest.mark.parametrize("agent", AGENTS)
def test_a_candidate_sees_the_logged_conversation_and_its_write_never_runs(run, world, agent):
    trial = run(AGENTS[agent], write_step(conversation()))

    assert [seen_in(request) for request in world.requests] == [LOGGED]
    assert (calls_of(trial), trial.turn.answer, trial.passed) == ([("cancel_order", True)], None, True)
    assert (trial.writes[0].args["refund"], trial.writes[0].result, world.writes) == ("card", None, [])


@pytest.mark.parametrize("agent", AGENTS)
def test_the_calls_before_a_step_are_given_and_not_made_again(run, world, agent):
    looked, cancelled = conversation().tool_calls
    turn = Turn(user="A1 must go", answer="Done.", tool_calls=[cancelled, looked, cancelled])
    session = Session(session_id="s", turns=[turn])
    trial = run(AGENTS[agent], Cutter(session, READS).case(session.steps[2]))

    given_calls = ["cancel_order", {"status": "cancelled"}, *LOGGED[1:4]]
    assert [seen_in(request) for request in world.requests] == [["A1 must go", *given_calls]]
    assert (calls_of(trial), len(trial.turn.tool_calls), world.writes) == ([("cancel_order", True)], 3, [])


@pytest.mark.parametrize("agent", ["adk", "pydantic-ai"])
@pytest.mark.parametrize(("wrote", "answer"), [(True, "It is logged."), (False, "It is live.")])
def test_a_read_is_replayed_where_the_logged_conversation_wrote(run, agent, wrote, answer):
    first, second = conversation().turns
    session = Session(session_id="s", turns=[first.model_copy(update={"user": "The status of A1?"}), *[second] * wrote])
    assert run(AGENTS[agent], Cutter(session, READS).case(session.steps[1])).turn.answer == answer


TRANSFERS = """
clerk = create_agent(RIGHT).clone(update={'name': 'clerk'})
hands_over = moving(lambda seen: call('transfer_to_agent', agent_name='clerk'))
root_agent = LlmAgent(name='front', model=hands_over, instruction='Hand over.', sub_agents=[clerk])
"""
CONSULTS = """
clerk = create_agent(RIGHT).clone(update={'name': 'clerk', 'tools': %s})
root_agent = LlmAgent(name='front', model=moving(lambda seen: call('cancel_order', order='A1', refund='card')),
                      instruction='Consult.', tools=[AgentTool(clerk), *%s])
"""
TRANSFER = ToolCall(name="transfer_to_agent", args={"agent_name": "clerk"}, result={"result": None})
CONSULTATION = ToolCall(name="clerk", args={"request": "A1 must go"}, result="It was logged.")


def by_the_clerk():
    return [call.model_copy(update={"author": "clerk"}) for call in conversation().tool_calls]


@pytest.mark.parametrize("is_same_turn", [True, False])
def test_a_step_after_a_transfer_is_asked_of_the_sub_agent(run, world, is_same_turn):
    looked, cancelled = by_the_clerk()
    turns = [
        Turn(user="Please cancel order A1", answer="Shall I?", tool_calls=[TRANSFER, looked], author="clerk"),
        Turn(user="Yes", tool_calls=[cancelled]),
    ]
    # With so many reads, the turn is not run again from its start.
    turns = [Turn(user="A1 must go", tool_calls=[TRANSFER, *[looked] * 4, cancelled])] if is_same_turn else turns
    trial = run(TRANSFERS, write_step(Session(session_id="s", turns=turns)))

    (request,) = world.requests
    assert (RIGHT.strip() in request.config.system_instruction, {"status": "logged"} in seen_in(request)) == (
        True,
        True,
    )
    assert [(call.name, call.author) for call in trial.calls] == [("cancel_order", "clerk")]
    assert world.writes == []


def test_a_step_inside_an_agent_tool_is_asked_of_that_agent(run, world):
    session = Session(session_id="s", turns=[Turn(user="Help me", tool_calls=[CONSULTATION, *by_the_clerk()])])
    trial = run(CONSULTS % ("[get_order, cancel_order]", "[]"), write_step(session))

    assert [seen_in(request) for request in world.requests] == [["A1 must go", *LOGGED[1:4]]]
    assert (calls_of(trial), trial.passed, world.writes) == ([("cancel_order", True)], True, [])


@pytest.mark.parametrize("is_same_turn", [True, False])
def test_an_agent_tool_that_had_replied_is_not_asked_again(run, world, is_same_turn):
    earlier, write = [CONSULTATION, by_the_clerk()[0]], conversation().tool_calls[1:]
    turns = [Turn(user="Help me", tool_calls=earlier + write * is_same_turn)]
    turns += [] if is_same_turn else [Turn(user="Yes", tool_calls=write)]
    trial = run(CONSULTS % ("[get_order]", "[cancel_order]"), write_step(Session(session_id="s", turns=turns)))

    (request,) = world.requests
    assert seen_in(request) == ["Help me", "clerk", {"result": "It was logged."}, *["Yes"] * (not is_same_turn)]
    assert calls_of(trial) == [("cancel_order", True)]


WRITE = "call('cancel_order', order='A1', refund='card')"
THREE = f"moving(lambda seen: [{WRITE}, call('get_order', order='A1'), {WRITE}])"


@pytest.mark.parametrize(
    ("source", "writes"),
    [
        (f"root_agent = create_agent('').clone(update={{'model': {THREE}}})", 2),
        (f"root_agent = Agent(BurnishModel({THREE}), tools=[get_order, cancel_order])", 2),
        ("root_agent = LoopAgent(name='loop', sub_agents=[create_agent(RIGHT)])", 1),
    ],
    ids=["parallel in ADK", "parallel in Pydantic AI", "an endless loop"],
)
def test_a_run_ends_at_its_first_proposal(run, world, source, writes):
    trial = run(source, Case(question="A1 must go", earlier_calls=conversation().tool_calls[:1]), prompt="")
    assert (len(world.requests), len(trial.writes), world.writes) == (1, writes, [])
    assert (trial.session.complete, trial.turn.answer, trial.turn.stopped, trial.passed) == (True, None, None, True)


STATEFUL = {
    "adk": """
def sign_in(user: str, tool_context) -> dict:
    tool_context.state['who'] = user
    return {'ok': True}
def whoami(tool_context) -> dict:
    return {'who': tool_context.state.get('who', 'nobody')}
root_agent = LlmAgent(name='desk', model=model, instruction='Help.', tools=[sign_in, whoami])
""",
    "pydantic-ai": """
@dataclass
class Deps:
    who: str = 'nobody'
def sign_in(ctx: RunContext[Deps], user: str) -> dict:
    ctx.deps.who = user
    return {'ok': True}
def whoami(ctx: RunContext[Deps]) -> dict:
    return {'who': ctx.deps.who}
root_agent = Agent(BurnishModel(model), deps_type=Deps, tools=[sign_in, whoami])
""",
}
STATEFUL["create_deps"] = STATEFUL["pydantic-ai"] + "create_deps = lambda state: Deps(**state)"
SIGNS_IN = """
def move(seen):
    if seen[-2:-1] == ['whoami']:
        return say(seen[-1]['who'])
    if seen[-1] == 'I am Pip7':
        return call('sign_in', user='Pip7')
    return call('whoami') if 'Who am I?' in seen else say('Hello.')
model = moving(move)
"""
SIGNED_IN = ToolCall(name="sign_in", args={"user": "Pip7"}, result={"ok": True})


@pytest.mark.parametrize("agent", STATEFUL)
@pytest.mark.parametrize(
    "case",
    [
        Case(question="I am Pip7", user_turns=["Nice day", "Who am I?"]),
        Case(question="Who am I?", history=[Turn(user="Hi", answer="Hello.", tool_calls=[SIGNED_IN])]),
        Case(question="Who am I?", history=[Turn(user="Hi", answer="Hello.", state={"who": "Pip7"})]),
        Case(question="Who am I?", earlier_calls=[SIGNED_IN]),
    ],
    ids=["user_turns", "an earlier turn's call", "an earlier turn's state", "a given call"],
)
def test_state_that_a_read_sets_carries_to_later_turns(run, agent, case):
    assert run(SIGNS_IN + STATEFUL[agent], case, read_only_tools=["sign_in", "whoami"]).turn.answer == "Pip7"


@pytest.mark.parametrize("agent", STATEFUL)
def test_a_write_is_not_run_for_the_state_that_it_would_set(run, agent):
    case = Case(question="Who am I?", history=[Turn(user="Hi", answer="Hello.", tool_calls=[SIGNED_IN])])
    assert run(SIGNS_IN + STATEFUL[agent], case, read_only_tools=["whoami"]).turn.answer == "nobody"


def test_a_saved_session_says_which_turn_set_the_state():
    def event(author, text, **state):
        content = {"role": "user" if author == "user" else "model", "parts": [{"text": text}]}
        return {"author": author, "content": content, "actions": {"state_delta": state}}

    events = [event("user", "I am Ann"), event("desk", "Hi", who="Ann"), event("user", "Who?"), event("kb", "Ann")]
    record = {"id": "s", "app_name": "a", "events": events, "state": {"who": "Ann", "team": "x"}}
    session = by_id(saved([record]))["s"]
    assert (session.state, [turn.state for turn in session.turns]) == ({"team": "x"}, [{"who": "Ann"}, {}])
    assert [turn.author for turn in session.turns] == [None, "kb"]


def test_adks_rows_say_which_turn_set_the_state_and_who_made_each_call():
    rows = captured("plugin_versions/adk_2.17")
    runs = list(dict.fromkeys(row["invocation_id"] for row in rows if row["session_id"] == "two_turn"))
    for row in rows:
        if row["invocation_id"] == runs[1]:
            attributes = json.loads(row["attributes"])
            attributes["session_metadata"]["state"] = {"who": "Ann"}
            row["attributes"] = json.dumps(attributes)
    found = by_id(saved(rows))
    assert [turn.state for turn in found["two_turn"].turns] == [{"who": "Ann"}, {}]
    assert "who" not in found["two_turn"].state
    assert [call.author for call in found["transfer"].tool_calls] == [None, "billing"]
    assert [call.author for call in found["agent_tool"].tool_calls] == [None, "expert"]


@pytest.mark.parametrize(
    ("checks", "prompt", "passed"),
    [
        ({"expected_tool": "cancel_order", "expected_args": {"refund": "card"}}, RIGHT, True),
        ({"expected_tool": "cancel_order", "expected_args": {"refund": "card"}}, FLAWED, False),
        ({"expected_tool": "cancel_order", "expected_args": {"order": "A1"}, "not_contains": "shall"}, RIGHT, False),
        ({"tool_order": ["get_order", "cancel_order"], "max_tool_calls": 2}, RIGHT, True),
        ({"max_tool_calls": 1}, RIGHT, False),
        ({"max_model_requests": 2}, RIGHT, False),
        ({"forbidden_tools": "cancel_order"}, RIGHT, False),
        ({"contains": "cancelled"}, RIGHT, None),
    ],
)
def test_a_cases_checks_cover_all_of_its_turns(run, world, checks, prompt, passed):
    trial = run("", Case(question="Please cancel order A1", user_turns=["Yes", "Bye"], **checks), prompt, scorers=[])
    assert (trial.passed, len(trial.session.turns), world.writes) == (passed, 2, [])


def test_a_write_ends_a_case_before_its_later_turns(run):
    trial = run("", Case(question="Please cancel order A1", user_turns=["Yes"]), RIGHT + RASH)
    assert (len(trial.session.turns), calls_of(trial)) == (1, [("get_order", False), ("cancel_order", True)])


def test_a_step_case_is_redacted_whole_when_it_is_imported(desk):
    step = {"answer": "Sent to ann@example.com", "writes": [{"name": "send", "args": {"to": "bob@example.com"}}]}
    earlier = [{"name": "find", "said": "Looking for cy@example.com", "result": "ok"}]
    case = {"question": "Yes", "logged": step, "earlier_calls": earlier, "user_turns": ["dee@example.com"]}
    assert "example.com" not in json.dumps(as_json("golden", "import", desk.write("steps.json", [case])))


@pytest.mark.parametrize("outcome", [None, True])
@pytest.mark.parametrize(
    ("error", "is_wrong"), [("Invalid date '14/03'", True), ("TimeoutError", False), (None, False)]
)
def test_a_write_that_its_tool_rejected_is_known_to_be_wrong(outcome, error, is_wrong):
    call = ToolCall(name="move", args={"date": "14/03"}, error=error)
    session = Session(session_id="s", turns=[Turn(user="Move it", tool_calls=[call], answer="I tried.")])
    assert Cutter(session, READS).case(session.steps[0], outcome).logged.passed is (False if is_wrong else outcome)
