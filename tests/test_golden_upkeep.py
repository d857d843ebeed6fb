import asyncio
import itertools
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnish.cases import merging
from burnish.cases.case import Case, redacted
from burnish.cases.clustering import Words
from burnish.cases.golden_set import GoldenSet
from burnish.cases.merging import merge
from burnish.cases.mining import ScoredSession, mine
from burnish.cases.staleness import find_stale, taught
from burnish.core.records import now
from burnish.core.session import Session, ToolCall
from burnish.core.store import FolderStore
from burnish.gate.cases import GateCases
from burnish.privacy import Redactor
from conftest import as_json, error_of
from scripted import questions

ASKED, REWORDED = "How long does a vpn login last?", "Hi, how long do vpn logins last please"


def test_near_duplicates_merge_and_a_persons_case_outranks_a_mined_one():
    mined = [Case(question=question, role="dev", cycle_id="c") for question in (ASKED, REWORDED)]
    written = Case(question=REWORDED, contains=["12"])
    assert merge([], mined) == mined[:1]
    assert merge(mined[:1], [written]) == merge([written], mined) == [written]
    assert merge([Case(question=ASKED)], [written]) == [written]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"question": ASKED, "contains": ["12"]}, {"question": ASKED, "contains": ["hours"]}),
        ({"question": ASKED, "notes": "a"}, {"question": REWORDED, "reference": "b"}),
        ({"question": "Fares from Paris to Rome?"}, {"question": "Fares from Rome to Paris?"}),
        ({"id": "first", "question": ASKED}, {"id": "first", "question": "Which printer?"}),
        ({"question": ASKED, "role": "dev", "cycle_id": "c"}, {"question": REWORDED, "role": "holdout"}),
    ],
)
def test_cases_stay_apart_when_merging_would_lose_something(one, other):
    merged = merge([Case(**one)], [Case(**other)])
    assert len({case.id for case in merged}) == 2
    assert merge(merged, [Case(**one), Case(**other)]) == merged


@given(
    st.lists(
        st.builds(
            Case,
            question=st.sampled_from([ASKED, REWORDED, "Which printer?"]),
            role=st.sampled_from(["pinned", "dev", "holdout"]),
            contains=st.lists(st.sampled_from("ab"), max_size=2),
            cycle_id=st.sampled_from([None, "c"]),
        )
    )
)
def test_merging_keeps_every_written_check_and_every_question_that_was_seen(cases):
    merged = merge([], cases)

    def checks(some):
        written = [case for case in some if not case.cycle_id]
        return {(case.family, case.role == "holdout", text) for case in written for text in case.contains}

    def families(some, roles):
        return {case.family for case in some if case.role in roles and (roles != ["pinned"] or not case.cycle_id)}

    assert checks(merged) == checks(cases)
    for roles in (["pinned"], ["pinned", "dev"]):
        assert families(merged, roles) == families(cases, roles)
    assert len({case.id for case in merged}) == len(merged)


def test_one_question_about_many_accounts_is_not_compared_pair_by_pair(monkeypatch):
    cases = [redacted(Case(question=f"Is u{n}@example.com locked?"), Redactor(b"key")) for n in range(40)]
    compared, covers = [], merging.covers
    monkeypatch.setattr(merging, "covers", lambda *pair: compared.append(pair) or covers(*pair))
    assert merge([], cases * 2) == cases
    assert len(compared) <= 2 * len(cases)


def test_importing_an_export_adds_nothing_though_the_persons_file_has_a_private_value(desk):
    desk.use_cases([{"question": "Is a@example.com locked?"}])
    as_json("golden", "export", "all.json")
    assert as_json("golden", "import", "all.json")["added"] == 0


def test_export_to_a_folder_names_the_folder(desk):
    assert ". is a folder" in error_of("golden", "export", ".")


def test_the_id_of_an_imported_case_is_redacted(desk):
    as_json("golden", "import", desk.write("tickets.csv", "id,question\na@example.com,Which printer?"))
    assert as_json("golden", "list")["cases"][0]["id"].startswith("[EMAIL_")


def lookup(result, **changes):
    return ToolCall(name="lookup", result=result, **changes)


def stale_among(cases, result, **changes):
    async def current(_):
        return [lookup(result(), **changes)]

    return asyncio.run(find_stale(cases, current))


def recorded(result, **fields):
    return Case(question=ASKED, reference="12 hours.", recorded_calls=[lookup(result)], **fields)


@pytest.mark.parametrize(
    ("then", "stamp"),
    [
        ("2020-01-05T09:00:00Z", lambda _: f"{now():%Y-%m-%dT%H:00:00Z}"),
        ("2020-01-05", lambda _: f"{now():%Y-%m-%d}"),
        (1578214800, lambda _: int(now().timestamp())),
        ("req-0", lambda count: f"req-{count}"),
    ],
)
@pytest.mark.parametrize("shape", [lambda text, at: {"text": text, "at": at}, lambda text, at: f"{text} (read {at})"])
def test_what_differs_on_every_call_is_no_change_and_hides_none(then, stamp, shape):
    case, counter = recorded(shape("It lasts 12 hours", then)), itertools.count(1)
    assert stale_among([case], lambda: shape("It lasts 12 hours", stamp(next(counter)))) == []
    for text in ("It lasts 8 hours", "It lasts hours", "It lasts 12 hours at most"):
        assert stale_among([case], lambda text=text: shape(text, stamp(next(counter))))


@pytest.mark.parametrize("result", [{"contact": "a@example.com"}, {"result": {"contact": "a@example.com"}}])
def test_redaction_and_adks_wrapping_are_no_change(result):
    redactor = Redactor(b"key")

    def stale_when(contact):
        async def current(_):
            return redactor.value([lookup({"contact": contact}, args={"of": "b@example.com"})])

        case = Case(question=ASKED, reference="A.", recorded_calls=[lookup(result, args={"of": "b@example.com"})])
        return asyncio.run(find_stale([case], current, redactor=redactor))

    assert stale_when("a@example.com") == []
    assert [len(case.recorded_calls) for case in stale_when("c@example.com")] == [1]


def test_teaching_a_written_case_leaves_its_private_values_in_it(tmp_path):
    store, written = FolderStore(tmp_path), recorded({"contact": "a@example.com"})
    golden = GoldenSet(store, [written])
    golden.update([redacted(written, Redactor.of(store))], "test")
    assert golden.cases() == [written]


def test_an_outage_is_no_change():
    assert stale_among([recorded({"hours": 12})], lambda: {"error": "down"}, error="down") == []


@pytest.mark.parametrize("in_file", [False, True])
def test_a_stale_case_has_no_reference_until_it_is_taught_again(tmp_path, in_file):
    case = recorded({"hours": 12}, **({} if in_file else {"role": "dev", "cycle_id": "c"}))
    golden = GoldenSet(FolderStore(tmp_path), [case] if in_file else [])
    golden.add([case], "test")

    golden.update(stale_among(golden.cases(), lambda: {"hours": 8}), "test")
    (stale,) = golden.cases()
    assert (stale.stale, stale.reference, stale.former_reference) == (True, None, "12 hours." if in_file else None)
    assert stale_among([stale], lambda: {"hours": 8}) == [stale]

    golden.update([taught(stale, "8 hours.", [lookup({"hours": 8})])], "test")
    (fresh,) = golden.cases()
    assert (fresh.stale, fresh.reference, fresh.role) == (False, "8 hours.", case.role)
    assert stale_among([fresh], lambda: {"hours": 8}) == []
    if in_file:
        edited = case.model_copy(update={"reference": "Eight."})
        assert GoldenSet(FolderStore(tmp_path), [edited]).cases() == [edited]


def test_a_written_case_goes_stale_through_its_redacted_form(tmp_path):
    store, written = FolderStore(tmp_path), Case(question="Is a@example.com locked?", reference="Yes.")
    stale = redacted(written, Redactor.of(store)).model_copy(update={"stale": True, "reference": None})
    golden = GoldenSet(store, [written])
    golden.update([stale], "test")
    assert golden.cases() == [written.model_copy(update={"stale": True, "reference": None})]
    assert b"example.com" not in store.read("golden/00000001.json")


def test_a_lesson_keeps_the_recordings_of_other_calls_and_spares_a_persons_case():
    write = ToolCall(name="reset", result="done")
    mined = Case(question=ASKED, role="dev", cycle_id="c", recorded_calls=[write, lookup(1)])
    assert taught(mined, "Two.", [lookup(2)]).recorded_calls == [lookup(2), write]
    assert taught(recorded(1), "Two.", [lookup(2)]) == recorded(1)


def failed(users, **found):
    asked = zip(users, questions(len(users)), strict=True)
    return [ScoredSession(Session(session_id=q, user_id=user, turns=[{"user": q}]), 0, **found) for user, q in asked]


def test_one_user_cannot_fill_either_side_even_over_several_cycles():
    log = failed(["flood"] * 160 + [f"user {n}" for n in range(40)])
    mined = mine(log[::2], [], None, "c")
    later = mine(log[1::2], mined.cases, None, "d")

    for side in ([failure.case for failure in mined.failures], mined.held_out, mined.held_out + later.held_out):
        assert Counter(case.user for case in side)["flood"] == 3
    assert sum(case.user != "flood" for case in mined.cases) == 20
    assert mined.over_user_cap == 74


@pytest.mark.parametrize("users", [[None], ["shared"], ["shared", None], ["shared"] * 39 + ["tester"]])
def test_a_log_that_does_not_tell_users_apart_is_not_capped(users):
    assert len(mine(failed((users * 40)[:40]), [], None, "c").cases) == 40


def test_failures_that_a_prompt_is_unlikely_to_mend_leave_the_limit_to_the_others():
    broken = failed([None] * 40, cause="tool_error")[:20]
    mendable = failed([None] * 40, cause="prompt", frustration=["correcting"])[20:]
    mined = mine(broken + mendable, [], 3, "c")

    assert [(failure.cause, failure.frustration) for failure in mined.failures] == [("prompt", ["correcting"])] * 3
    assert {failure.cause for failure in mine(broken + mendable, [], None, "c").failures} == {"prompt", "tool_error"}


@pytest.mark.parametrize(("error", "is_mined"), [("HTTP 503", False), ("Invalid date format", True)])
def test_only_an_outage_keeps_a_failure_out_of_the_golden_set(error, is_mined):
    turns = [{"user": each, "tool_calls": [{"name": "search_kb", "error": error}]} for each in questions(12)]
    scored = [ScoredSession(Session(session_id="s", turns=[turn]), 0, cause="tool_error") for turn in turns]
    mined = mine(scored, [], None, "c")
    assert (bool(mined.failures), bool(mined.for_people)) == (is_mined, not is_mined)


def test_prune_does_not_merge_written_cases_that_say_different_things(tmp_path):
    golden = GoldenSet(FolderStore(tmp_path), [])
    golden.add([Case(question=ASKED, role="dev", reference=text) for text in ("12 hours.", "Half a day.")], "test")
    assert (golden.prune(10, Words()), len(golden.cases())) == ([], 2)


def test_prune_never_makes_a_question_that_was_seen_count_as_held_out(tmp_path):
    golden = GoldenSet(FolderStore(tmp_path), [Case(question=REWORDED, role="holdout")])
    golden.add([Case(question=ASKED, role="dev", cycle_id="c")], "test")
    golden.prune(1, Words())
    assert GateCases.of(golden.cases()).held_out == []


def test_prune_keeps_pinned_cases_and_those_in_the_persons_file(desk):
    desk.use_cases([{"id": "mine", "question": ASKED, "role": "dev"}])
    desk.write("many.csv", "\n".join(["question", *(f'"{question}"' for question in questions(12))]))
    as_json("golden", "import", "many.csv", "--role", "dev")
    pinned = as_json("golden", "add", "Which printer?")

    assert as_json("golden", "prune")["removed"] == []
    assert as_json("golden", "prune", "--max-cases", 6)["kept"] == 6
    as_json("golden", "prune", "--max-cases", 1)
    assert [case["id"] for case in as_json("golden", "list")["cases"]] == ["mine", pinned["id"]]
