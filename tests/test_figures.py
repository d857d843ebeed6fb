"""A quality figure stands only on verdicts, and `--fail-under` only on enough of them."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnish.cases.case import Case
from burnish.core import text
from burnish.core.session import NO_END, Attachment, Session, ToolCall, Turn
from burnish.core.text import has_phrase, numbers, stem
from burnish.scoring import rules
from burnish.scoring.evidence import Known
from conftest import as_json, burnish
from judging import ScriptedJudge, grade, verdict_of

LOOKED_UP = [{"name": "handbook", "result": "Bicycles cost 7 euros."}]
GOOD = {"turns": [{"user": "Bike fee?", "answer": "Bicycles cost 7 euros.", "tool_calls": LOOKED_UP}]}
BANANA = {"turns": [{"user": "Bike fee?", "answer": "banana"}]}
INVENTED = {"turns": [{"user": "Bike fee?", "answer": "It is 99 euros."}]}
CUT = GOOD | {"truncated": True}


def ended_by(failure):
    return {"complete": False, "failure": failure, "turns": [{"user": "Bike fee?"}]}


def logs(*records, broken_lines=0):
    lines = [json.dumps({"session_id": f"s{n}"} | record) for n, record in enumerate(records)]
    Path("logs.jsonl").write_text("\n".join([*lines, *["{"] * broken_lines]))
    return "logs.jsonl"


@pytest.mark.parametrize(
    ("failure", "passed"),
    [("KeyError: 'timeout'", False), (NO_END, None), (None, None), ("ServerError: 503 UNAVAILABLE", None)],
)
def test_a_crash_is_a_failure_and_an_outage_or_a_cut_log_is_not(failure, passed):
    assert verdict_of(Session(session_id="s", **ended_by(failure))).passed is passed


@pytest.mark.parametrize(
    ("records", "broken_lines", "least", "why"),
    [
        ([GOOD, *[ended_by("KeyError")] * 29], 0, 0.9, "the quality is 3.3%"),
        ([GOOD, *[CUT] * 29], 0, 0.9, "only 1 of 30 sessions have a verdict"),
        ([GOOD], 29, 0.9, "only 1 of 30 sessions have a verdict"),
        ([*[GOOD] * 28, CUT, CUT], 0, 0.95, None),
        ([*[GOOD] * 20, *[CUT] * 10], 0, 0.6, None),
    ],
)
def test_fail_under_needs_enough_verdicts(records, broken_lines, least, why):
    source = logs(*records, broken_lines=broken_lines)
    result = burnish("report", source, "--judge-model", "rules", "--fail-under", least)
    assert (result.exit_code, (why or "") in result.stderr) == (int(bool(why)), True)


@pytest.mark.parametrize("judge", [[], ["--judge-model", "none"]])
@pytest.mark.parametrize(("rated", "code"), [(2, 1), (40, 0)])
def test_ratings_of_some_sessions_pass_only_if_they_are_enough_to_show_it(judge, rated, code):
    source = logs(*[GOOD | {"signals": {"solved": True}}] * rated, *[GOOD] * 60)
    found = as_json("report", source, *judge, "--outcome-signal", "solved", "--fail-under", 0.9, code=code)
    assert (found["quality"], found["scored"]) == (1, rated)


def test_the_rules_silence_is_no_figure_unless_they_are_named():
    source = logs(BANANA, GOOD, INVENTED)
    found = as_json("report", source, "--fail-under", 0, "--html", "page.html", code=1)
    assert (found["quality"], found["faults_found"]) == (None, 1)
    assert [verdict["passed"] for verdict in found["verdicts"]] == [None, None, False]
    for shown in (burnish("report", source).stdout, Path("page.html").read_text()):
        assert "Faults found in 1 " in shown
        assert "no quality figure" in shown
        assert "67%" not in shown
    assert as_json("report", source, "--judge-model", "rules", "--fail-under", 0.6)["quality"] == 2 / 3


def test_crashes_count_beside_the_ratings():
    source = logs(*[GOOD | {"signals": {"ok": 1}}] * 40, *[ended_by("KeyError")] * 40)
    assert as_json("report", source, "--outcome-signal", "ok", "--fail-under", 0.9, code=1)["quality"] == 0.5


def test_faults_that_the_rules_find_do_not_enter_a_signals_figure():
    source = logs(GOOD | {"signals": {"ok": 1}}, BANANA | {"signals": {"ok": 0}}, INVENTED, INVENTED, GOOD)
    found = as_json("report", source, "--outcome-signal", "ok")
    assert (found["quality"], found["scored"], found["faults_found"]) == (0.5, 2, 3)


@pytest.mark.parametrize(
    ("answer", "phrase", "is_there"),
    [
        *(
            (answer, "7 euros", False)
            for answer in ("57 euros", "0.7 euros", "1,7 euros", "It is -7 euros", "7 eurostars")
        ),
        *((answer, "7 euros", True) for answer in ("It is **7 Euros**.", "57 euros or 7\u00a0euros", "_7 euros_")),
        *((answer, "7", False) for answer in ("7.5", "7,000", "70", "B7")),
        *((answer, "7", True) for answer in ("It is 7.", "7, or 8", "$7.00", "7kg", "a 7-day wait")),
        ("Write to help@example.com.", "@example.com", True),
        ("Write to help@example.community.", "@example.com", False),
        ("It is non-refundable", "refundable", False),
        ("It takes 5-7 days", "7 days", True),
        ("It is unavailable", "available", False),
        ("You can't bring it", "you can", False),
        ("card_arrival_late", "card_arrival", False),
        ("lost_card", "card", False),
        ("Это невозможно", "возможно", False),
        ("自転車は7円です", "7円", True),
        ("自転車は57円です", "7円", False),
        ("自転車は十七円です", "七円", False),
        ("東京都に行く", "東京", True),
        ("VPNを使う", "vpn", True),
        ("서울은 멀다", "서울", True),
    ],
)
def test_a_phrase_is_whole_words_and_numbers(answer, phrase, is_there):
    assert has_phrase(answer, phrase) is is_there


@given(st.text(min_size=1).filter(str.strip), st.text(), st.text())
def test_any_phrase_is_found_between_spaces(phrase, before, after):
    assert has_phrase(f"{before} {phrase} {after}", phrase)


@pytest.mark.parametrize("letter", ["e", "s", "y", "ly", "a", "7", "n't"])
def test_a_very_long_word_is_just_a_word(letter):
    word = f"Hell{letter * 20_000}"
    source = logs({"turns": [{"user": word, "answer": f"I can't. {word}"}, {"user": word, "answer": word}]})
    assert as_json("report", source)["sessions"] == 1
    assert [stem(each) for each in ("policies", "freely", "yes", "e2es")] == ["polic", "fre", "yes", "e2es"]


def test_the_rules_read_each_turn_a_fixed_number_of_times(monkeypatch):
    read = []
    monkeypatch.setattr(rules, "numbers", lambda said: read.append(len(said)) or text.numbers(said))

    def characters_read(turns):
        read.clear()
        assert verdict_of(Session(session_id="s", turns=GOOD["turns"] * turns)).passed
        return sum(read)

    assert characters_read(100) <= 11 * characters_read(10)


@given(st.lists(st.tuples(*[st.integers(0, 9)] * 3), min_size=1, max_size=6))
def test_a_turn_knows_its_own_results_and_only_earlier_answers(rows):
    turns = [Turn(user=f"a {a}", answer=f"c {c}", tool_calls=[ToolCall(name="f", result=b)]) for a, b, c in rows]
    known = Known(Session(session_id="s", turns=turns))
    for index in range(len(rows)):
        seen = {*(each for row in rows[:index] for each in row), *rows[index][:2]}
        assert known.lacking(set(range(10)), index, numbers) == set(range(10)) - seen


def about_an_image(**attachment):
    turn = Turn(user="My gate?", answer="Gate 12.", attachments=[Attachment(mime_type="image/png", **attachment)])
    return Session(session_id="s", turns=[turn])


def test_an_answer_from_an_image_that_the_judge_cannot_see_is_unscored():
    judge = ScriptedJudge()
    for verdict in (verdict_of(about_an_image(), judge=judge), verdict_of(about_an_image(data="AAAA"))):
        assert (verdict.passed, "image/png" in verdict.reason) == (None, True)
    assert judge.requests == []
    for tool, passed in (("read_gate", False), (None, True)):
        case = Case(question="My gate?", expected_tool=tool, not_contains=["sorry"])
        assert verdict_of(about_an_image(data="AAAA"), case).passed is passed


@pytest.mark.parametrize("judge", [None, ScriptedJudge(decide=lambda _: grade(grounding=False))])
@pytest.mark.parametrize(("found", "passed"), [(None, None), ("It is 5.", False)])
def test_an_answer_from_a_search_that_was_not_recorded_is_unscored(judge, found, passed):
    search = ToolCall(name="google_search", built_in=True, result=found)
    session = Session(session_id="s", turns=[Turn(user="The fee?", answer="It is 99.", tool_calls=[search])])
    assert verdict_of(session, judge=judge).passed is passed


def test_an_answer_from_a_value_that_the_plugin_hid_is_unscored():
    turn = Turn(user="My token?", answer="It is 99.", tool_calls=[ToolCall(name="get", result={"token": "[REDACTED]"})])
    assert verdict_of(Session(session_id="s", turns=[turn])).passed is None


def test_a_hosted_judge_and_its_rubric_are_shown_a_cases_image_as_an_image():
    judge = ScriptedJudge(decide=lambda _: grade() | {"reason": "Fine.", "passed": True, "score": 1})
    assert verdict_of(about_an_image(data="UElYRUxT"), Case(question="My gate?"), judge, "Be brief.").passed
    for request in judge.requests:
        document, image = request.contents[0].parts
        assert (image.inline_data.data, "UElYRUxT" in document.text) == (b"PIXELS", False)
    assert len(judge.requests) == 2


@pytest.mark.parametrize(
    ("answer", "passed"), [("Gate 12.", True), ("Gate 14.", None), ("The far gate.", None), ("I don't know.", False)]
)
def test_with_no_hosted_judge_a_reference_stands_for_the_image(answer, passed):
    turn = about_an_image(data="AAAA").turns[0].model_copy(update={"answer": answer})
    case = Case(question="My gate?", reference="It is gate 12.")
    assert verdict_of(Session(session_id="s", turns=[turn]), case).passed is passed
    checked = Case(question="My gate?", not_contains=["sorry"])
    assert verdict_of(Session(session_id="s", turns=[turn]), checked).passed is (passed is not False)
