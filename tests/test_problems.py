"""Problems, their titles, and their place on a page."""

import json
from pathlib import Path

import pytest
from browser import MARKUP, PHONE, assert_fits_a_phone, assert_inert, browsing
from hypothesis import given
from hypothesis import strategies as st

from burnish.cases.case import Case
from burnish.core.session import Attachment, Session, ToolCall, Turn
from burnish.privacy.titles import names_someone
from burnish.reports.pages import problems as shown
from burnish.reports.pages.content import CasePair, Judged, RunContent
from burnish.reports.pages.writing import run_page
from burnish.scoring.faults import _OF_ANY_STEP
from burnish.scoring.problems import Edit, Problem, beside_explained, problems_by_fault
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import Score, Verdict
from conftest import as_json, burnish, error_of

FULL = {"name": "rebook", "args": {"flight": "A1"}, "error": "Error: no seats on flight A1"}
FINE = {"name": "cancel", "args": {"id": "7"}, "result": {"cancelled": True}}
SORRY = "I'm sorry, I can't help with that."


def write_logs(*sessions):
    lines = [json.dumps({"session_id": f"s{number}", **each}) for number, each in enumerate(sessions)]
    Path("logs.jsonl").write_text("\n".join(lines))
    return "logs.jsonl"


def logged(answer="Done.", *calls, turns_before=0, **more):
    earlier = [
        {"user": f"Change seat {number} of mine" if number else "Hello", "answer": "Go on."}
        for number in range(turns_before)
    ]
    return {"turns": [*earlier, {"user": "Remove Ethan, please", "answer": answer, "tool_calls": calls}], **more}


def found_in(*arguments):
    return [(each["title"], each["sessions"]) for each in as_json("report", *arguments)["problems"]]


def judged(name, passed=False, calls=(), **verdict):
    session = Session(session_id=name, turns=[Turn(user="Hi", answer="Hello.", tool_calls=list(calls))])
    return session, Verdict(scores={"task": Score.of(passed, "Why.", "model")}, reason="Why.", **verdict)


def page_of(path, **content):
    path.write_bytes(run_page(RunContent(kind="report", app_name="a", outcome="evaluated", reasons=[], **content)))
    return path.as_uri()


def test_with_no_model_problems_are_kinds_of_fault_and_tools_and_no_tool_error_is_missed():
    down = {"name": "rebook", "args": {"flight": "A1"}, "error": "TimeoutError"}
    logs = write_logs(*[logged("Done.", FULL, FULL)] * 3, *[logged(SORRY)] * 2, logged(SORRY, down), logged())
    problems = as_json("report", logs)["problems"]
    assert [(each["title"], each["sessions"], each.get("failed_calls")) for each in problems] == [
        ("rebook returns an error", 3, 6),
        ("The agent declines without calling a tool", 2, None),
        ("rebook is down or times out", 1, 1),
    ]
    assert burnish("report", logs).stdout.startswith("1. rebook returns an error (3 sessions, 6 failed calls)")


@pytest.mark.parametrize(
    ("refusals_rated_good", "title"),
    [(0, "The agent finds no answer with cancel"), (3, "The outcome is bad after the agent calls cancel")],
)
def test_the_rules_explain_a_bad_outcome_only_if_they_fault_fewer_good_ones(refusals_rated_good, title):
    refusal = logged(SORRY, FINE)
    good = [refusal] * refusals_rated_good + [logged()] * (3 - refusals_rated_good)
    logs = write_logs(*[each | {"reward": 1} for each in good], *[refusal | {"reward": 0}] * 2)
    assert found_in(logs, "--outcome-signal", "reward") == [(title, 2)]
    assert "signal (reward), add --outcome-signal" in burnish("report", logs).stderr


def test_a_judges_fault_names_the_tool_and_the_rule_that_most_of_its_sessions_break():
    def rash(name, rule):
        return judged(name, calls=[ToolCall(**FINE)], fault="unconfirmed_action", step=0, rule=rule)

    (problem,) = problems_by_fault([rash("a", "Ask first."), rash("b", "Ask first."), rash("c", "Be kind.")])
    assert problem.title == "The agent calls cancel without a required check or confirmation"
    assert problem.broken_rule == "Ask first."
    assert problems_by_fault([rash("a", "Ask first."), rash("c", "Be kind.")])[0].broken_rule is None


@given(
    st.lists(
        st.tuples(
            st.sampled_from([True, False, None]),
            st.lists(st.sampled_from([FULL, FINE]), max_size=3),
            st.sampled_from([None, *_OF_ANY_STEP]),
            st.none() | st.integers(0, 5),
            st.sampled_from([None, "prompt", "tool_error"]),
        )
    )
)
def test_every_failure_and_every_tool_error_is_in_a_problem(drawn):
    sessions = [
        judged(str(number), passed, [ToolCall(**each) for each in calls], fault=fault, step=step, cause=cause)
        for number, (passed, calls, fault, step, cause) in enumerate(drawn)
    ]
    problems = problems_by_fault(sessions)
    expected = {str(number) for number, (passed, calls, *_) in enumerate(drawn) if passed is False or FULL in calls}
    assert {session_id for problem in problems for session_id in problem.session_ids} == expected
    assert sum(problem.failed_calls for problem in problems) == sum(calls.count(FULL) for _, calls, *_ in drawn)
    assert [problem.sessions for problem in problems] == sorted((each.sessions for each in problems), reverse=True)


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("reservation remove ethan", True),
        ("Ethan's seat is not removed", True),
        ("Refuses to remove [NAME_ABCDEFGH]", True),
        ("Refuses to remove a passenger", False),
        ("Offers Gold perks to everyone", False),
    ],
)
def test_a_title_names_nobody(title, expected):
    assert names_someone(title, ["Please remove Ethan. I am a Gold member."], "Gold members board first.") == expected


def test_a_name_that_redaction_missed_is_no_subject():
    asked = [f"{start} drop Zorblat off the booking" for start in ("Please", "Kindly", "Now")]
    logs = write_logs(*({"turns": [{"user": question, "answer": SORRY}]} for question in asked))
    assert "zorblat" in as_json("report", logs, "--html", "page.html")["clusters"][0]["name"]
    assert "zorblat" not in burnish("report", logs).stdout + Path("page.html").read_text()


def test_each_problem_opens_a_whole_conversation_at_its_wrong_step():
    long_result = {"name": "search", "args": {}, "result": f"{MARKUP} {'seat ' * 2000}end"}
    refused = logged(SORRY, turns_before=30, last_words="Goodbye then")
    refused["turns"][0]["tool_calls"] = [long_result]
    as_json("report", write_logs(refused, refused, logged("Done.", FULL)), "--html", "page.html")

    with browsing() as tab:
        tab.set_viewport_size(PHONE)
        tab.goto(Path("page.html").resolve().as_uri())
        assert tab.locator("section").nth(1).get_attribute("id") == "problems"
        assert tab.locator(".sheet:visible").count() == 0
        assert tab.inner_text("#problem-1 .link >> nth=0 >> span") == "Change seat 1 of mine"
        tab.click("#problem-1 .link >> nth=0")
        sheet = tab.locator(".sheet:visible")
        assert sheet.locator(".asked").count() == 32
        assert "seat end" not in sheet.inner_text()
        sheet.locator(".call summary").click()
        assert long_result["result"] in sheet.inner_text()
        sheet.get_by_text("Go to the wrong step").click()
        assert sheet.locator(".wrong").all_inner_texts() == [SORRY]
        assert 0 < sheet.locator(".wrong").bounding_box()["y"] < PHONE["height"]
        assert sheet.evaluate("each => each.scrollWidth <= each.clientWidth")

        sheet.get_by_text("Close").click()
        assert "1 × Error: no seats on flight …" in " ".join(tab.inner_text("#problem-2").split())
        tab.click("#problem-2 .link")
        assert sheet.locator(".error").all_inner_texts() == [FULL["error"]]
        tab.go_back()
        assert sheet.count() == 0
        assert_inert(tab)
        assert_fits_a_phone(tab)


def test_a_blamed_sentence_is_marked_in_the_prompt_with_its_edit(tmp_path):
    sentence = f"Never ask {MARKUP}."
    edits = [Edit(part="main instruction", old=sentence, new="Always ask.")]
    problem = Problem(title=MARKUP, sessions=1, session_ids=["a"], sentence=sentence, fixed_share=1, edits=edits)
    session, verdict = judged("a")
    prompt = f"Be kind. Never\n ask {MARKUP}. Be brief.\nUse tools."
    failed = [Judged(session=session, verdict=verdict)]
    with browsing() as tab:
        tab.goto(page_of(tmp_path / "page.html", problems=[problem], failed=failed, live_prompt=prompt))
        assert tab.text_content("#problem-1 blockquote") == prompt.rpartition("\n")[0]
        assert tab.text_content("#problem-1 ins") == "Always ask."
        tab.get_by_text("See the whole prompt").click()
        assert tab.text_content(".sheet:visible pre") == prompt
        assert tab.text_content(".sheet:visible mark") == f"Never\n ask {MARKUP}."
        assert_inert(tab)


def test_a_step_case_shows_what_was_given_once_and_each_prompts_step_beside_the_other(tmp_path):
    history, given_call = [Turn(user="Cancel my trip", answer="Are you sure?")], ToolCall(name="look", result=1)
    case = Case(question="Yes", history=history, earlier_calls=[given_call])

    def trial(passed, **step):
        calls = [given_call, *step.pop("calls", [])]
        session = Session(session_id="s", turns=[*history, Turn(user="Yes", tool_calls=calls, **step)])
        return Trial(case=case, session=session, verdict=judged("s", passed, turn=1, step=2)[1])

    change = CasePair(
        live=trial(False, answer="Really?"), candidate=trial(True, calls=[ToolCall(name="cancel", withheld=True)])
    )
    with browsing() as tab:
        tab.goto(page_of(tmp_path / "page.html", fixed=[change], compared=1))
        assert tab.inner_text("#fixed").count("look()") == 1
        old, new = tab.locator("#fixed .side").all()
        assert old.locator(".wrong").inner_text() == "Really?"
        assert new.locator(".proposed").inner_text().split("\n") == ["cancel()", "Proposed, and not run."]
        assert old.bounding_box()["y"] == new.bounding_box()["y"]


def test_a_page_says_what_it_leaves_out(tmp_path, monkeypatch):
    monkeypatch.setattr(shown, "MOST_CONVERSATIONS", 4)
    pairs = [*(judged(f"a{n}", fault="wrong_answer") for n in range(10)), judged("b", fault="no_lookup")]
    turn = Turn(user="x" * 100_007, attachments=[Attachment(name="bill.pdf")], answer="Hello.")
    pairs[0] = (Session(session_id="a0", turns=[turn], truncated=True), pairs[0][1])
    page_of(tmp_path / "page.html", failed=[Judged(session=session, verdict=verdict) for session, verdict in pairs])
    page = (tmp_path / "page.html").read_text()
    assert page.count('class="sheet"') == 4
    assert '<h2 class="text">b</h2>' in page
    for said in (
        "7 of these conversations are not on",
        "7 more characters are not shown",
        "bill.pdf",
        "log itself cut",
    ):
        assert said in page


def test_the_unexplained_part_of_a_fault_has_a_title_of_its_own():
    sessions = [judged(name, fault="wrong_answer") for name in "abc"]
    (explained,) = problems_by_fault(sessions[:1])
    found = [
        (each.title.removeprefix(explained.title), each.sessions) for each in beside_explained([explained], sessions)
    ]
    assert found == [(", for a reason not found", 2), ("", 1)]


def test_a_report_shows_the_causes_from_a_saved_explanation():
    logs = write_logs(*[logged(SORRY)] * 3)
    cause = {"title": "It gives up", "sessions": 3, "session_ids": ["s0", "s1", "gone"], "sentence": "Give up."}
    counts = dict.fromkeys(("version", "sessions", "failed", "unscored", "agent_runs", "model_calls", "usd"), 1)
    Path("explained.json").write_text(json.dumps(counts | {"problems": [cause]}))
    expected = [("It gives up", 2), ("The agent declines without calling a tool", 1)]
    assert found_in(logs, "--explained", "explained.json") == expected
    assert "logs.jsonl" in error_of("report", logs, "--explained", logs)
