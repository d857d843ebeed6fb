import pytest

import scripted
from burnish.cases.case import Case
from burnish.core.outage import reports_an_outage
from burnish.core.session import Session, ToolCall, Turn
from burnish.gate.evidence import GateEvidence, Pairing
from burnish.gate.outages import comparison_doubts
from burnish.scoring.scorer import one_score
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import Score
from judging import grade
from scripted import ARTICLES, FLAWED, GOOD, cases

EQUAL = f"{GOOD}Be kind."


def use_reply(desk, condition, action):
    desk.use_agent(
        "import scripted\n"
        "def reply(prompt, question, result):\n"
        f"    if {condition}:\n        {action}\n"
        "    return scripted.helpdesk_reply(prompt, question, result)\n"
        "def create_agent(prompt):\n"
        "    return scripted.create_agent(prompt).clone(update={'model': scripted.Scripted(script=reply)})\n"
    )


def use_tool(monkeypatch, error_for):
    def search_kb(topic: str) -> dict:
        return {"error": error} if (error := error_for(topic)) else {"article": ARTICLES[topic]}

    monkeypatch.setattr(scripted, "search_kb", search_kb)


@pytest.mark.parametrize(
    ("error", "outage"),
    [
        ("TimeoutError: ", True),
        ("ConnectionError: lost", True),
        ("HTTP 503", True),
        ("Rate limit exceeded", True),
        ("Order 503 was not found", False),
        ("That size is unavailable", False),
        ("The deadline for returns has passed", False),
        ("Account temporarily locked", False),
        ("Error: 500 is above the refund limit", False),
        ("DeadlineExceeded", True),
        ("Invalid timeout: it must be a number", False),
        (None, False),
    ],
)
def test_the_wording_of_an_outage(error, outage):
    assert (
        reports_an_outage(
            ToolCall(name="get", args={"timeout": "soon"} if "Invalid" in str(error) else {}, error=error)
        )
        == outage
    )


@pytest.mark.parametrize("error", ["Timed out.", "E17"])
@pytest.mark.parametrize("side", ["live", "candidate"])
def test_a_tool_that_is_down_for_one_side_decides_nothing(desk, world, monkeypatch, side, error):
    desk.write("prompt.txt", GOOD)
    desk.use_cases(cases(8))
    down = [True]
    use_tool(monkeypatch, lambda _: down and ("Be kind" in world.prompts[-1]) == (side == "candidate") and error)
    record = desk.gate(EQUAL, code=1)

    assert (record["outcome"], record["left_open"], record["lost_cases"]) == ("insufficient", True, [])
    assert any(f"The tool search_kb was failing: {error}" in reason for reason in record["reasons"])
    down.clear()
    again = desk.gate(EQUAL, code=1)
    assert (again["left_open"], again["level"]) == (False, pytest.approx(0.1 / 6)), "a second draw is a second use"


@pytest.mark.parametrize(("recovers", "outcome"), [(False, "promote"), (True, "insufficient")])
def test_an_error_counts_against_a_prompt_only_if_its_call_still_fails(desk, world, monkeypatch, recovers, outcome):
    desk.write("prompt.txt", GOOD)
    desk.use_cases(cases(8))
    use_reply(desk, "result is None and 'Be kind' not in prompt", "return scripted.call('search_kb', topic='VPN')")
    monkeypatch.setitem(ARTICLES, "VPN", ARTICLES["vpn"])
    use_tool(monkeypatch, lambda topic: topic == "VPN" and not (recovers and "Be kind" in world.prompts[-1]) and "E17")
    assert desk.gate(EQUAL, code=int(recovers))["outcome"] == outcome


@pytest.mark.parametrize(("marker", "side"), [(scripted.FLAW, "live prompt"), ("Always", "candidate")])
def test_a_few_errors_that_all_fall_on_one_side_never_promote(desk, marker, side):
    use_reply(desk, f"{marker!r} in prompt and 'printer' in question and question.endswith('1?')", "return 1 / 0")
    desk.use_cases([case | {"question": f"{case['question']} {int(n < 20)}?"} for n, case in enumerate(cases(52))])
    record = desk.gate(GOOD, code=1)

    assert record["outcome"] == "insufficient"
    assert record["p_value"] < 1e-6
    assert any(f"Errors fall on the {side}'s side: 5 runs, against 0" in reason for reason in record["reasons"])


def test_no_worse_does_not_vouch_for_a_case_that_the_judge_could_not_score(desk):
    desk.use_judge(lambda document: "No reply." if "Kindly" in str(document) else grade())
    kindly = "return scripted.say('Kindly: ' + scripted.ARTICLES['vpn'])"
    use_reply(desk, "'Be kind' in prompt and '1000' in question", kindly)
    desk.use_cases(cases(12))
    record = desk.gate(f"{FLAWED}Be kind.", "--no-worse", code=1)
    assert record["outcome"] == "insufficient"
    assert "could hide the loss of the case" in record["reasons"][0]


def look(role, results):
    def trial(number, passed):
        case = Case(question=f"Question {number}", role=role)
        verdict = one_score("owner", Score.of(passed, "", "owner"))
        return Trial(case=case, session=Session(session_id="s", turns=[Turn(user="?")]), verdict=verdict)

    return Pairing([(trial(number, before), trial(number, after)) for number, (before, after) in enumerate(results)])


@pytest.mark.parametrize("role", ["holdout", "dev"])
@pytest.mark.parametrize(("again", "doubts"), [((False, False), 0), ((True, True), 0), ((None, None), 2)])
def test_a_fall_is_cleared_only_by_a_fresh_run_that_scored_each_case(role, again, doubts):
    evidence = GateEvidence(first=look(role, [(True, False)] * 2), second=look(role, [(True, True), again]))
    assert len(comparison_doubts(evidence, no_worse=True)) == doubts
