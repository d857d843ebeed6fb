import pytest

from conftest import as_json
from scripted import ARTICLES, FLAWED, GOOD, cases


@pytest.fixture(autouse=True)
def held_out(desk):
    desk.use_cases(cases(24))


def test_a_better_candidate_is_promoted_and_goes_live_only_with_publish(desk):
    desk.configure(gate_repeats=None)
    record = desk.gate(GOOD, code=0)

    assert (record["outcome"], record["p_value"]) == ("promote", 0.5**18)
    assert record["agent_runs"] == 24 * 2, "a clear result needs no repeat"
    assert as_json("prompt", "show")["version"] == 1
    desk.gate(GOOD, "--publish", code=0)
    assert as_json("prompt", "show")["text"] == GOOD


def test_an_equal_candidate_is_not_promoted(desk):
    record = desk.gate(f"{FLAWED}Be kind.", "--publish", code=1)

    assert (record["outcome"], record["p_value"]) == ("insufficient", 1)
    assert f"about {record['more_cases_needed']} more" in record["reasons"][-1]
    assert as_json("prompt", "show")["version"] == 1


def test_no_worse_passes_an_equal_candidate_but_not_a_broken_one(desk):
    assert desk.gate(f"{FLAWED}Be kind.", "--no-worse", code=0)["outcome"] == "promote"
    assert desk.gate(f"{FLAWED}Botch vpn.", "--no-worse", code=1)["outcome"] == "blocked"


def test_a_candidate_that_breaks_a_category_is_blocked_though_better_overall(desk):
    record = desk.gate(f"{GOOD}Botch vpn.", "--publish", code=1)

    assert record["outcome"] == "blocked"
    assert record["p_value"] < 0.05
    assert "'vpn'" in record["reasons"][0]
    assert [case["before"] for case in record["lost_cases"]] == [ARTICLES["vpn"]] * 6
    assert record["agent_runs"] == (24 + 6) * 2, "the category is run afresh"


@pytest.mark.parametrize("options", [(), ("--no-worse",)])
def test_nothing_is_promoted_on_an_empty_set(desk, options):
    desk.configure(eval_cases_path=None)
    record = desk.gate(GOOD, "--publish", *options, code=1)

    assert (record["outcome"], record["p_value"]) == ("insufficient", None)
    assert as_json("prompt", "show")["version"] == 1


def test_a_failing_pinned_case_blocks(desk):
    desk.use_cases([*cases(24), {"id": "must", "question": "Which printer?", "contains": ["floor 9"]}])
    record = desk.gate(GOOD, code=1)
    assert record["outcome"] == "blocked"
    assert "'must'" in record["reasons"][0]


def test_failures_fixed_earlier_are_guarded_and_unfixed_ones_cannot_mask_their_loss(desk):
    desk.use_cases([case for case in cases(24) if case["category"] != "vpn"] + cases(12, "dev"))
    record = desk.gate(f"{GOOD}Botch vpn.", code=1)
    assert record["outcome"] == "blocked"
    assert "fixed in earlier cycles" in record["reasons"][0]


def test_a_broken_limit_blocks(desk):
    record = desk.gate(f"{GOOD}Ramble.", code=1)
    assert record["outcome"] == "blocked"
    assert "tokens" in record["reasons"][0]


def test_near_duplicates_count_once(desk):
    wordings = ["{}?", "Please, {}", "Hi! {}", "{}, thanks", "Tell me {}", "I want to know {}"]
    one = {"role": "holdout", "contains": ["floor 4"]}
    desk.use_cases([one | {"question": wording.format("where the printer is")} for wording in wordings])
    record = desk.gate(GOOD, code=1)
    assert (record["outcome"], record["held_out_cases"]) == ("insufficient", 1)


def test_a_variable_that_nothing_sets_blocks(desk):
    assert "{team}" in desk.gate(GOOD + "Greet {team}.", code=1)["reasons"][0]
    desk.configure(session_state={"team": "Sales"})
    assert desk.gate(GOOD + "Greet {team}.", code=0)["outcome"] == "promote"


def test_errors_on_the_candidates_side_cannot_hide_a_broken_category(desk):
    desk.use_agent(
        "import scripted\n"
        "def reply(prompt, question, result):\n"
        "    if 'Crash' in prompt and 'vpn' in question:\n"
        "        raise ConnectionError('lost')\n"
        "    return scripted.helpdesk_reply(prompt, question, result)\n"
        "def create_agent(prompt):\n"
        "    return scripted.create_agent(prompt).clone(update={'model': scripted.Scripted(script=reply)})\n"
    )
    working = [case for case in cases(8) if case["category"] == "vpn"]
    desk.use_cases([case for case in cases(40) if case["category"] != "vpn"] + working)
    record = desk.gate(f"{GOOD}Crash.", code=1)
    assert record["outcome"] == "insufficient"
    assert "'vpn'" in record["reasons"][0]


def test_inventing_an_answer_loses_to_a_right_refusal(desk):
    gaps = [{"question": f"Is canteen {n} open?", "role": "holdout", "category": "canteen"} for n in range(3)]
    desk.use_cases(cases(24) + gaps)
    assert desk.gate(GOOD, code=0)["lost_cases"] == []
    assert "'canteen'" in desk.gate(f"{GOOD}Botch other.", code=1)["reasons"][0]


def test_no_worse_blocks_on_a_lost_case_in_a_category_that_holds(desk):
    desk.write("prompt.txt", GOOD)
    desk.use_cases([case | {"category": str(number // 4)} for number, case in enumerate(cases(8))])
    assert "lost again" in desk.gate(f"{GOOD}Botch vpn.", "--no-worse", code=1)["reasons"][0]


def test_a_tools_not_found_is_no_error_when_the_agent_rightly_declines(desk, monkeypatch):
    def search_kb(topic: str) -> dict:
        return {"article": ARTICLES[topic]} if topic in ARTICLES else {"status": "error", "message": "Not found."}

    monkeypatch.setattr("scripted.search_kb", search_kb)
    desk.use_cases(cases(24) + [{"question": f"Is canteen {n} open?", "role": "holdout"} for n in range(8)])
    assert desk.gate(GOOD, code=0)["metrics_after"]["error_rate"]["value"] == 0


def test_a_pinned_answer_that_only_the_live_prompt_holds_cannot_be_refused(desk, monkeypatch):
    def search_kb(topic: str) -> dict:
        return {"article": "" if topic == "vpn" else ARTICLES[topic]}

    monkeypatch.setattr("scripted.search_kb", search_kb)
    others = [case for case in cases(24) if case["category"] != "vpn"]
    desk.use_cases([*others, {"id": "must", "question": "How long is a vpn login?"}])
    assert "'must'" in desk.gate(GOOD, code=1)["reasons"][0]


@pytest.mark.parametrize(
    ("candidate", "why"),
    [
        (f"{GOOD}<locked>Sign as Desk.</locked>", "drops the template variable {team?}"),
        (f"{GOOD}<locked>Sign as  Desk.</locked> {{team?}}", "changes the locked section"),
        (f"{GOOD}<locked>Sign as Desk.</locked> {{team?}}{' ' * 300}.", "max_prompt_characters is 300"),
        (f"{GOOD}<locked>Sign as Desk.</locked> <locked>See help.example.com, {{team?}}</locked>", None),
    ],
)
def test_a_persons_candidate_is_held_to_form_but_may_add_what_it_likes(desk, world, candidate, why):
    desk.write("prompt.txt", f"{FLAWED}<locked>Sign as Desk.</locked> {{team?}}")
    desk.configure(max_prompt_characters=300)
    record = desk.gate(candidate, code=int(bool(why)))
    if why:
        assert (record["outcome"], world.requests) == ("blocked", [])
        assert why in record["reasons"][0]


def test_a_broken_contract_blocks_and_a_changed_one_is_another_decision(desk):
    contract = {"agent_id": "helpdesk", "version": 1, "prompt": "Which printer?"}
    desk.configure(contract_path="contract.json")
    desk.write("contract.json", contract | {"eval": {"contains": ["floor 4"], "judge_rubric": "It is polite."}})
    kept = desk.gate(GOOD, code=0)
    assert kept["agent_runs"] == 24 * 2 + 1
    assert "was not applied" in kept["reasons"][-1]

    desk.write("contract.json", contract | {"eval": {"max_tool_calls": 0}})
    broken = desk.gate(GOOD, code=1)
    assert (broken["outcome"], broken["level"], broken["agent_runs"]) == ("blocked", None, 1)
    assert broken["binding"]["contracts"] != kept["binding"]["contracts"]


def test_a_long_history_does_not_count_against_the_limit_on_turns(desk):
    history = [{"user": "Hello", "answer": "Hello."}] * 11
    desk.use_cases([case | {"history": history} for case in cases(8)])
    assert desk.gate(GOOD, code=0)["outcome"] == "promote"


def test_publishing_again_after_an_edit_really_releases(desk):
    desk.use_cases(cases(8))
    desk.gate(GOOD, "--publish", code=0)
    as_json("prompt", "set", desk.write("old.txt", FLAWED))
    again = desk.gate(GOOD, "--publish", code=0)
    assert as_json("prompt", "show", "--version", again["published_version"])["text"] == GOOD
    assert as_json("prompt", "show")["version"] == again["published_version"]
