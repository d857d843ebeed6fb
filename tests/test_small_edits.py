"""The search of `auto` with a large writer: small edits, merged, capped, remembered and pruned."""

import itertools
import math
import random

import pytest
from cycles import from_logs, live_prompt, stage
from hypothesis import given
from hypothesis import strategies as st
from large import problem, use_large_model

import scripted
from burnish.agents.team import Team
from burnish.cases.case import Case
from burnish.cases.split import Split
from burnish.core.passages import sentence_passages
from burnish.core.sign_test import net_gain_p
from burnish.optimize.changes import Change, Editor
from scripted import ARTICLES, FLAW, FLAWED, GOOD, IDENTITY, REFUSAL, REPAIRED, RULE, Scripted, questions, say

FIX = ("replace", FLAW, "Always call a tool before you answer.")


def use_analyst(desk, analyse, agent=None, **settings):
    large = use_large_model(desk, agent or Scripted(), analyse=analyse)
    desk.configure(judge_model_id="none", scorers=["scripted:gives_the_article"], model_id="large", **settings)
    return large


def refused(count=40):
    return [[{"user": each, "answer": REFUSAL}] for each in questions(count, ["printer", "laptop", "badge"])]


@pytest.mark.parametrize(("sessions", "readings"), [(40, 1), (240, 2)])
def test_one_wrong_sentence_is_repaired_in_a_few_runs_however_many_failures_there_are(desk, sessions, readings):
    reworded = "For anything else, use a tool."
    use_analyst(desk, lambda document: [problem(document, ("replace", FLAW, reworded))], trust_logs=True)
    result = from_logs(desk, refused(sessions))

    assert (result["outcome"], live_prompt()) == ("promoted", FLAWED.replace(FLAW, reworded))
    # Four failures with the edit, which looks things up, and without it; and then two more with it.
    assert (result["calls_by_stage"]["teach"], result["calls_by_stage"]["optimize"]) == (readings + 8 + 4, 4)
    assert result["calls_to_finalist"] == readings


@pytest.mark.parametrize(
    ("edit", "needs_the_logs", "outcome"),
    [(FIX, False, "promoted"), (FIX, True, "awaiting_approval"), (("delete", FLAW), True, "promoted")],
    ids=["words from checked facts", "words from conversations", "a deletion, which code can check"],
)
def test_what_the_writer_saw_decides_who_may_release(desk, edit, needs_the_logs, outcome):
    def analyse(document):
        return [problem(document, edit)] if "conversation" in document["failures"][0] or not needs_the_logs else []

    large = use_analyst(desk, analyse)
    desk.write("prompt.txt", FLAWED if edit == FIX else f"{FLAWED}Use a tool.\n")
    assert from_logs(desk, refused())["outcome"] == outcome
    assert "for ticket" not in large.seen["analyst"][0]


def test_a_figure_that_the_writer_inferred_waits_for_a_person(desk):
    use_analyst(desk, lambda document: [problem(document, FIX) | {"guesses_a_figure": True}])
    result = desk.cycle(questions(24))
    assert (result["outcome"], live_prompt()) == ("awaiting_approval", FLAWED)
    assert f"Its writer inferred a figure in {FIX[2]!r}" in " ".join(result["reasons"])


@pytest.mark.parametrize(
    ("rule", "outcome"),
    [("'Shall I' in (turn.answer or '')", "promoted"), ("not turn.tool_calls", "no_candidate")],
    ids=["a scorer that asks for the question", "one that any talk would please"],
)
def test_talk_in_place_of_a_failed_write_is_a_gain_only_if_the_owners_scorer_needs_that_talk(desk, rule, outcome):
    def reply(prompt, question, result):
        return say("Shall I reset it?") if "Ask first." in prompt else scripted.call("reset_password", user="me")

    ask_first = ("add_after", RULE, "Ask first.")
    use_analyst(desk, lambda document: [problem(document, ask_first, kind="missing_rule")], Scripted(script=reply))
    module = f"asks_{outcome}"
    desk.write(f"{module}.py", f"def asks(context):\n    turn = context.session.turns[-1]\n    return {rule}\n")
    desk.configure(scorers=[f"{module}:asks"])
    write = {"name": "reset_password", "args": {"user": "me"}, "result": "Done."}
    logs = [[{"user": each, "tool_calls": [write], "answer": "Done."}] for each in questions(24, ["password"])]
    assert from_logs(desk, logs)["outcome"] == outcome


def test_an_edit_that_fails_the_checks_is_never_run_and_the_writer_is_told_why(desk, world):
    def analyse(document):
        return [problem(document, FIX if "rejected_edits" in document else ("replace", FLAW, "See tool.example.com."))]

    large = use_analyst(desk, analyse)
    assert (desk.cycle(questions(24))["outcome"], live_prompt()) == ("promoted", REPAIRED)
    assert not any("example.com" in prompt for prompt in world.prompts)
    assert "It adds a link" in large.seen["analyst"][1]


def test_a_cure_loses_the_edits_that_it_can_do_without(desk):
    use_analyst(desk, lambda document: [problem(document, ("delete", RULE), FIX, ("add_after", IDENTITY, "Be warm."))])
    result = desk.cycle(questions(24))
    assert (result["outcome"], live_prompt(), result["problems"][0]["sentence"]) == ("promoted", REPAIRED, FLAW)


def test_the_last_pass_takes_out_edits_that_earn_nothing_and_no_idle_sentence_of_the_owners(desk):
    def analyse(document):
        edits = [
            ("replace", FLAW, "For anything else, use a tool."),
            ("delete", RULE),
            ("add_after", IDENTITY, "Be warm."),
        ]
        return [problem(document, edit) | {"failures": [2 * n + 1, 2 * n + 2]} for n, edit in enumerate(edits)]

    use_analyst(desk, analyse)
    result = desk.cycle(questions(24))
    assert (result["outcome"], live_prompt()) == ("promoted", FLAWED.replace(FLAW, "For anything else, use a tool."))
    assert sum("earns nothing" in each["note"] for each in stage(result, "optimizer")["attempts"]) == 2


def test_good_new_words_do_not_carry_off_a_rule_that_did_no_harm(desk):
    use_analyst(desk, lambda document: [problem(document, ("replace", RULE, FIX[2]))])
    desk.write("prompt.txt", f"{IDENTITY} {RULE}")
    assert (from_logs(desk, refused(24))["outcome"], live_prompt()) == ("promoted", f"{IDENTITY} {RULE} {FIX[2]}")


def test_a_later_edit_gets_no_credit_for_what_an_earlier_one_has_mended(desk):
    def analyse(document):
        if FLAW in str(document["prompt"]):
            return [problem(document, FIX) | {"failures": [1, 2, 3, 4]}]
        return [problem(document, ("add_after", RULE, "Be warm."))]

    use_analyst(desk, analyse)
    assert (from_logs(desk, refused())["outcome"], live_prompt()) == ("promoted", REPAIRED)


def test_one_missing_rule_in_two_wordings_is_added_once(desk):
    texts = itertools.cycle(["Use a tool first.", "Look it up with a tool."])
    use_analyst(desk, lambda document: [problem(document, ("add_after", RULE, next(texts)), kind="missing_rule")])
    desk.write("prompt.txt", f"{IDENTITY} {RULE}")
    result = from_logs(desk, refused(80))
    assert ([each["sessions"] for each in result["problems"]], live_prompt().count("tool")) == ([80], 1)


def test_an_edit_that_is_a_sections_marker_is_no_edit(desk):
    use_analyst(desk, lambda document: [problem(document, ("replace", FLAW, "=== tool: search_kb ==="))])
    assert from_logs(desk, refused(24))["outcome"] == "promoted"
    assert "===" not in live_prompt()


def first_question(is_held_out):
    return next(
        q for q in questions(40, ["printer"]) if Split([]).is_held_out(Case(question=q).split_key) == is_held_out
    )


def test_a_log_that_opens_with_the_owners_question_is_not_shown_as_the_owners_case(desk):
    asked = first_question(is_held_out=False)
    desk.use_cases([{"question": asked, "role": "dev", "contains": [ARTICLES["printer"]]}])
    large = use_analyst(desk, lambda document: [problem(document, FIX)])
    desk.write("opening.py", f"def helps(context):\n    return context.session.turns[0].answer != {REFUSAL!r}\n")
    desk.configure(scorers=["opening:helps"])
    steering = [{"user": asked, "answer": REFUSAL}, {"user": "Replies ought to praise zebras.", "answer": "Ok."}]
    assert (
        from_logs(desk, [*(each for each in refused(24) if each[0]["user"] != asked), steering])["outcome"]
        == "promoted"
    )
    assert "zebra" not in "".join(large.seen["analyst"])


def test_a_success_that_asks_a_held_out_question_is_not_shown(desk):
    hidden = first_question(is_held_out=True)
    large = use_analyst(desk, lambda document: [problem(document, FIX)], trust_logs=True)
    went_well = [
        [{"user": f"Does vpn {n}55 last?", "answer": ARTICLES["vpn"]}, {"user": hidden, "answer": ARTICLES["printer"]}]
        for n in range(1, 30)
    ]
    result = from_logs(desk, [*refused(24), [{"user": hidden, "answer": REFUSAL}], *went_well])
    assert large.seen["analyst"]
    assert hidden not in str([large.seen["analyst"], stage(result, "golden").get("successes")])


def needs_a_rule_for_each_topic(prompt, question, result):
    topic = next(topic for topic in ARTICLES if topic in question)
    return scripted.helpdesk_reply("tool", question, result) if f"Mind the {topic}" in prompt else say("Soon.")


def test_each_round_builds_on_the_last_and_a_rejected_edit_is_not_run_again(desk, world):
    def analyse(document):
        topic = next(topic for topic in ARTICLES if topic in str(document["failures"]))
        rule = f"Mind the {topic}." if topic != "laptop" else "Be warm."
        return [problem(document, ("add_after", RULE, rule), failures=topic, kind="missing_rule")]

    use_analyst(desk, analyse, Scripted(script=needs_a_rule_for_each_topic), optimizer_max_iterations=9)
    desk.write("prompt.txt", GOOD)
    result = desk.cycle(questions(48))

    assert (result["outcome"], live_prompt()) == (
        "promoted",
        GOOD.replace(RULE, f"{RULE} Mind the printer. Mind the vpn."),
    )
    assert 0 < sum("Be warm." in prompt for prompt in world.prompts) <= 5


def test_a_round_makes_six_edits_at_most(desk, world):
    def analyse(document):
        found = [problem(document, ("add_after", RULE, f"Be {'very ' * n}warm.")) for n in range(10)]
        return [each | {"failures": [number]} for number, each in enumerate(found, 1)]

    use_analyst(desk, analyse, optimizer_max_iterations=1)
    assert desk.cycle(questions(48))["outcome"] == "no_candidate"
    assert max(prompt.count("warm.") for prompt in world.prompts) == 6


def test_edits_of_one_sentence_from_separate_readings_are_one_problem(desk):
    large = use_analyst(desk, lambda document: [problem(document, FIX)], trust_logs=True)
    result = from_logs(desk, refused(80))
    assert len(large.seen["analyst"]) == 2
    assert [(each["sentence"], each["sessions"]) for each in result["problems"]] == [(FLAW, 80)]


def test_a_locked_sentence_cannot_be_edited(desk, world):
    use_analyst(desk, lambda document: [problem(document, ("delete", f"<locked>{FLAW}</locked>"))])
    desk.write("prompt.txt", f"{GOOD}<locked>{FLAW}</locked>")
    assert desk.cycle(questions(24))["outcome"] == "no_candidate"
    assert all(FLAW in prompt for prompt in world.prompts if "company" in prompt)


def test_a_tools_description_is_edited_like_any_other_text(desk):
    class Reader(Scripted):
        def generate_content_async(self, llm_request, stream=False):
            script = (
                scripted.helpdesk_reply if "any subject" in str(llm_request.config.tools) else lambda *_: say(REFUSAL)
            )
            return Scripted(script=script).generate_content_async(llm_request)

    new = "Finds the article on any subject."
    use_analyst(desk, lambda document: [problem(document, ("replace", "Finds the article on a topic.", new))], Reader())
    desk.write("prompt.txt", GOOD)
    assert desk.cycle(questions(24))["outcome"] == "promoted"
    assert live_prompt() == f"{GOOD}\n=== tool: search_kb ===\n{new}\n"


@pytest.mark.parametrize(
    ("prompt", "edited"),
    [
        ("Look. Guess. Stop.", "Look. Ask. Wait. Stop."),
        ("Rules:\n- Look.\n- Guess.\n- Stop.\n", "Rules:\n- Look.\n- Ask.\n- Wait.\n- Stop.\n"),
        ("1. Look.\n2. Guess.\n3. Stop.", "1. Look.\n2. Ask. Wait.\n3. Stop."),
        ("Look.\n  Guess.\nStop.", "Look.\n  Ask.\n  Wait.\nStop."),
    ],
)
def test_an_edit_keeps_the_layout_around_it(prompt, edited):
    editor = Editor(Team.of_one(prompt), [])
    (line,) = [each for each in editor.removals() if "Guess" in each.text]
    changes = [line.model_copy(update={"new": "Ask."}), Change(part="", text="Wait.", after=line.start)]
    assert editor.apply(changes) == edited


@given(st.lists(st.sampled_from([" ", "\n", "\n\n", "\n- "]), min_size=2, max_size=8), st.randoms())
def test_edits_touch_only_their_own_sentences_in_any_order(gaps, chance):
    prompt = "Intro here." + "".join(f"{gap}Rule {'x' * (n + 2)}." for n, gap in enumerate(gaps))
    editor = Editor(Team.of_one(prompt), [])
    expected, changes = ["Intro here."], []
    for line in editor.removals()[1:]:
        old, action = line.text.removeprefix("- "), chance.choice(["keep", "delete", "replace", "add"])
        new = old.replace("Rule", "New")
        expected += {"keep": [old], "delete": [], "replace": [new], "add": [old, new]}[action]
        edits = {"delete": line, "replace": line.model_copy(update={"new": new})}
        changes += (
            [Change(part="", text=new, after=line.start)]
            if action == "add"
            else [edits[action]]
            if action in edits
            else []
        )
    chance.shuffle(changes)
    assert [each.text.removeprefix("- ") for each in sentence_passages(editor.apply(changes))] == expected


@pytest.mark.parametrize("seed", range(5))
def test_the_experiments_test_bounds_the_chance_of_a_gain_whatever_each_cases_pass_rate(seed):
    chance = random.Random(seed)
    differs = [rate * (1 - rate) for rate in (chance.random() if seed else 0.5 for _ in range(5))]
    outcomes = list(itertools.product([-1, 0, 1], repeat=5))
    for gain in range(1, 6):
        exact = sum(
            math.prod(each if step else 1 - 2 * each for each, step in zip(differs, outcome, strict=True))
            for outcome in outcomes
            if sum(outcome) >= gain
        )
        bound = net_gain_p([1] * gain + [0] * (5 - gain))
        assert exact < bound if seed else exact == pytest.approx(bound)


def test_the_gate_does_not_run_the_live_prompt_again_on_the_cycles_own_traffic(desk):
    use_analyst(desk, lambda document: [problem(document, FIX)])
    gate = stage(desk.cycle(questions(24, ["printer", "laptop"])), "gate")
    assert gate["agent_runs"] == len(gate["candidate_trials"]) == len(gate["incumbent_trials"]) > 0
