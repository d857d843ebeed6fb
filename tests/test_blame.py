import pytest

from burnish.agents.team import Member, Team
from burnish.cases.case import Case
from burnish.core.session import ToolCall, Turn
from burnish.core.tools import ToolSignature
from burnish.optimize.blame import Blame, Blamer, most_blamed
from burnish.optimize.teacher import Lesson

ANSWER = "A refund takes 5 days."
MEMBERS = [
    Member("front", transfers=["money", "orders"]),
    Member("money", part="money", transfers=["refunds"], consults=["ledger"]),
    Member("refunds", part="refunds"),
    Member("ledger", part="ledger"),
    Member("orders", has_model=False, part=None, steps=["finder", "writer"]),
    Member("finder", part="finder"),
    Member("writer", part=None),
]
TEAM = Team("", {member.name: member for member in MEMBERS})
TOOLS = [
    ToolSignature(
        name=name,
        description="",
        parameters={"properties": {"kind": {"enum": ["a", "b"]}}},
        may_run=True,
        on_root=False,
        owners=owners,
    )
    for name, owners in {"policy": ["refunds", "finder"], "balance": ["ledger"], "ledger": ["money"]}.items()
]


def to(name):
    return ToolCall(name="transfer_to_agent", args={"agent_name": name})


def look(name, kind="a"):
    return ToolCall(name=name, args={"kind": kind}, result=ANSWER)


def reply(text):
    return ToolCall(name="ledger", result={"result": text}, by_agent=True)


REFUND = [to("money"), to("refunds"), look("policy")]
BALANCE = [to("money"), reply(ANSWER), look("balance")]


@pytest.mark.parametrize(
    ("teachers", "made", "suspect"),
    [
        (REFUND, [], "front"),
        (REFUND, [to("orders"), look("policy", "b")], "front"),
        (REFUND, [to("nobody"), to(["money"])], "front"),
        (REFUND, [to("money")], "money"),
        (REFUND, REFUND[:2], "refunds"),
        (REFUND, [*REFUND[:2], look("policy", "b")], "refunds"),
        (REFUND, [*REFUND, to("money")], "money"),
        (BALANCE, [to("money"), reply(ANSWER)], "ledger"),
        (BALANCE, [to("money"), reply("A refund takes 9 days."), look("balance")], "ledger"),
        (BALANCE, BALANCE, "money"),
        ([to("orders"), look("policy")], [to("orders")], "finder"),
        ([to("orders"), look("policy")], [to("orders"), look("policy")], "writer"),
    ],
)
def test_the_first_step_that_differs_from_the_teachers_is_blamed(teachers, made, suspect):
    lesson = Lesson(case=Case(question="?"), outcome="taught", reason="", good_answer=ANSWER, tool_calls=teachers)
    assert Blamer(TEAM, TOOLS).blame(Turn(user="?", answer="No.", tool_calls=made), lesson).suspects[0] == suspect


def test_first_suspects_go_before_others_and_a_computed_instruction_never():
    blames = [Blame(names, 0) for names in (["writer", "finder", "front"], ["refunds", "front"], ["refunds", "front"])]
    order = []
    while (part := most_blamed(TEAM, blames, order)) is not None:
        order.append(part)
    assert order == ["refunds", "finder", ""]
