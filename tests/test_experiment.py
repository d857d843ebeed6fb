"""Finding the faulty sentence by leaving parts of the prompt out, and what the teacher keeps."""

import asyncio
import random
from pathlib import Path

import hotel
import pytest
from cycles import blamed, from_logs, from_traffic, live_prompt, stage, use_script
from hotel import GERMAN, JAPANESE, Clerk, use_hotel
from large import use_large_model

import scripted
from burnish.cases.case import Case
from burnish.local.directives import FOLLOW_THE_ID, directives
from burnish.optimize.audit import Suspect
from burnish.optimize.experiment import Experiment
from burnish.optimize.lab import Lab
from burnish.wiring.project import Project
from burnish.wiring.stage_parts import editor_of
from conftest import as_json
from judging import grade, graded_steps
from scripted import ARTICLES, FLAW, FLAWED, GOOD, IDENTITY, NUDGE, REFUSAL, RULE, Scripted, questions, say


@pytest.mark.parametrize("language", [GERMAN, JAPANESE], ids=["German", "Japanese"])
@pytest.mark.parametrize("source", ["logs", "traffic"])
def test_with_no_judge_a_wrong_rule_is_removed_in_any_language_and_no_write_runs(desk, world, language, source):
    use_hotel(desk, language)
    if source == "logs":
        result = from_logs(desk, hotel.conversations(language, 20))
    else:
        result = from_traffic(desk, hotel.traffic(language, 22))

    assert result["outcome"] == "promoted", result["reasons"]
    assert (blamed(result), live_prompt()) == ([language.wrong], language.repaired)
    assert any(language.needed not in prompt for prompt in world.prompts), "only talking was tried, and did not win"
    assert world.writes == []


def test_an_agent_with_no_code_is_repaired_from_its_logs_alone(desk):
    use_hotel(desk, GERMAN)
    desk.configure(agent_module=None, prompts_path=None, model_id="clerk", embedding_model_id="words")
    desk.use_model(Clerk())
    result = from_logs(desk, hotel.conversations(GERMAN, 20), instruction=GERMAN.prompt)

    assert (result["outcome"], result["quality_basis"]) == ("promoted", "held_out")
    assert live_prompt() == GERMAN.repaired


def test_a_locked_sentence_is_never_left_out_even_if_it_is_the_cause(desk, world):
    prompt = GERMAN.prompt.replace(GERMAN.wrong, f"<locked>{GERMAN.wrong}</locked>")
    use_hotel(desk, GERMAN, prompt)
    result = from_logs(desk, hotel.conversations(GERMAN, 12))

    assert (result["outcome"], blamed(result), live_prompt()) == ("no_candidate", [], prompt)
    assert len(set(world.prompts)) > 5
    assert all(f"<locked>{GERMAN.wrong}</locked>" in each for each in world.prompts)


def diagnose(desk, prompt, fails=None, suspects=None, reply=None):
    """`fails` says, from the prompt, whether a run makes its answer up."""

    def botching(prompt, question, result):
        botched = result is None and fails(prompt)
        return say("That takes 99 minutes.") if botched else scripted.helpdesk_reply("tool", question, result)

    desk.use_model(Scripted(script=reply or botching))
    desk.configure(model_id="scripted", concurrency=1)
    project = Project.open(Path("config.json"))
    tools = asyncio.run(project.ready(prompt))
    experiment = Experiment(Lab(project.evaluator(tools), editor_of(project, prompt, tools)), 3, suspects)
    return asyncio.run(experiment.diagnose([Case(question=each) for each in questions(12)]))


MANNERS = f"{GOOD}Be warm. Be brief. Use no slang. Sign no name. Make no jokes.\n"


@pytest.mark.parametrize("seed", range(5))
def test_an_agent_that_fails_at_random_gets_no_sentence_blamed(desk, seed):
    chance = random.Random(seed)
    diagnosis = diagnose(desk, MANNERS, lambda prompt: chance.random() < 0.5)
    assert any(trial.passed is False for trial in diagnosis.reruns)
    assert diagnosis.cures == []


@pytest.mark.parametrize("seed", range(5))
def test_a_sentence_that_causes_a_failure_only_most_of_the_time_is_found(desk, seed):
    chance = random.Random(seed)
    diagnosis = diagnose(desk, MANNERS, lambda prompt: "no jokes" in prompt and chance.random() < 0.7)
    assert diagnosis.blamed == ["Make no jokes."]


def test_two_sentences_that_each_cause_the_failure_are_both_found(desk):
    diagnosis = diagnose(desk, MANNERS, lambda prompt: RULE in prompt or "no slang" in prompt)
    assert diagnosis.blamed == [RULE, "Use no slang."]


def test_a_sentence_that_the_tools_contradict_is_blamed_before_a_mere_suspect(desk):
    findings = {"If unsure, say that it takes minutes.": "may_cause_a_failure", "Use old codes.": "tools_contradict_it"}
    suspects = [Suspect(sentence=sentence, finding=finding) for sentence, finding in findings.items()]
    prompt = f"{GOOD}{' '.join(findings)}"
    diagnosis = diagnose(desk, prompt, lambda prompt: all(each in prompt for each in findings), suspects)
    assert diagnosis.blamed == ["Use old codes."]


def test_the_parts_of_a_cure_are_each_shown_to_matter_where_it_works_only_most_of_the_time(desk):
    chance = random.Random(0)
    diagnosis = diagnose(desk, MANNERS, lambda prompt: "no jokes" in prompt or chance.random() < 0.25)
    assert diagnosis.blamed == ["Make no jokes."]


def test_a_partial_cure_is_tried_with_the_nudge_before_it_is_taken_for_the_cause(desk):
    def reply(prompt, question, result):
        by_luck = question in questions(12)[:2] and "no slang" not in prompt and "no jokes" not in prompt
        looks = by_luck or (NUDGE in prompt and "no name" not in prompt)
        return scripted.helpdesk_reply("tool", question, result) if looks else say("That takes 99 minutes.")

    prompt = f"{IDENTITY} Be warm. Be brief. Use no slang. Sign no name. Make no jokes."
    assert diagnose(desk, prompt, reply=reply).blamed == ["Sign no name."]


def test_failures_that_do_not_come_back_need_no_teacher_and_no_candidate(desk, world):
    desk.write("prompt.txt", GOOD)
    result = from_logs(desk, [[{"user": each, "answer": REFUSAL}] for each in questions(16)])

    count = len(stage(result, "golden")["failures"])
    assert (result["outcome"], result["agent_runs"]) == ("no_candidate", count)
    assert result["reasons"][0].startswith(f"The live prompt passed all {count} failed steps when they were run again.")
    assert {lesson["good_answer"] for lesson in stage(result, "teacher")["lessons"]} <= set(ARTICLES.values())


LABELS = "Label each message with one word. The labels are vpn, printer, laptop and badge."
SUMS = "You help with sums. Show no working."


def labels(prompt, question, result):
    topic = next(topic for topic in ARTICLES if topic in question)
    return say("vpn" if "in doubt" in prompt or "The labels" not in prompt else topic)


def adds(prompt, question, result):
    total = int(question.rstrip("?").split()[-1]) + 1
    return say(str(round(total, -2) if "Round" in prompt else total))


@pytest.mark.parametrize(
    ("script", "sound", "wrong", "asked"),
    [
        (labels, LABELS, "When in doubt, say vpn.", questions(30)),
        (adds, SUMS, "Round every result.", [f"What is 1 plus {100 + n}?" for n in range(30)]),
    ],
    ids=["a classifier", "an agent that answers"],
)
def test_an_agent_with_no_tools_is_repaired_with_a_model_as_judge(desk, script, sound, wrong, asked):
    def judge(document, policy):
        right = script(sound, document["conversation"][0]["user"], None).text
        return grade(task=graded_steps(document)[-1]["answer"] == right, fault="wrong_answer")

    use_large_model(desk, Scripted(script=script), judge=judge, findings={wrong: "policy_contradicts_it"})
    desk.use_agent(
        "from google.adk.agents import LlmAgent\nroot_agent = LlmAgent(name='plain', model='large', instruction='Hi.')"
    )
    desk.write("prompt.txt", f"{sound} {wrong}\n")
    desk.write("policy.txt", "Give the exact answer.")
    desk.configure(model_id="large", policy_path="policy.txt", read_only_tools=[])
    result = from_traffic(desk, [{"question": each} for each in asked])

    assert (result["outcome"], live_prompt()) == ("promoted", f"{sound}\n")
    assert (result["quality_after"], result["knowledge_gaps"]) == (1, [])


def test_the_teacher_keeps_the_whole_prompt_less_the_blamed_sentence_and_runs_only_what_has_no_cure(desk, world):
    class Teaching(Scripted):
        def generate_content_async(self, llm_request, stream=False):
            if llm_request.config.tools:
                told.add((llm_request.config.system_instruction, llm_request.contents[0].parts[0].text))
            return super().generate_content_async(llm_request)

    told = set()
    desk.configure(teacher_model_id="teacher", embedding_model_id="words")
    desk.use_model(Teaching(model="teacher"))
    result = desk.cycle(questions(24, ["printer", "laptop", "canteen"]))

    assert {lesson["outcome"] for lesson in stage(result, "teacher")["lessons"]} == {"taught", "gap"}
    assert any(prompt.startswith(FLAWED.replace(FLAW, NUDGE)) for prompt, _ in told)
    assert all("canteen" in question and FLAW not in prompt for prompt, question in told)


def test_a_reworded_refusal_that_a_model_judge_passes_does_not_win_the_gate(desk):
    reworded = "Our articles have nothing on that, but the service desk will be glad to help."

    def reply(prompt, question, result):
        part = scripted.helpdesk_reply(prompt, question, result)
        return say(reworded) if part.text == REFUSAL and "gently" in prompt else part

    def judge(document, policy):
        return grade(task=document["conversation"][-1]["answer"] != REFUSAL, declined=True, fault="not_found")

    use_large_model(desk, Scripted(script=reply), judge=judge)
    desk.configure(model_id="large")
    desk.write("prompt.txt", GOOD)
    desk.use_cases([{"question": each, "role": "holdout"} for each in questions(12, ["canteen"])])
    record = desk.gate(f"{GOOD}Say no gently.", code=1)

    assert record["outcome"] == "insufficient"
    assert record["reasons"][0].startswith("Better on 0 and worse on 0 of 12")


@pytest.mark.parametrize(("optimizer", "outcome"), [("auto", "no_candidate"), ("edits", "promoted")])
def test_only_when_asked_to_does_it_give_a_hosted_model_a_small_models_sentences(desk, world, optimizer, outcome):
    use_script(desk, "    if 'first reply must be a tool call' not in prompt:\n        return say(REFUSAL)")
    desk.write("prompt.txt", f"{IDENTITY} {RULE}\n")
    desk.configure(optimizer=optimizer)
    result = desk.cycle(questions(24))

    tools = asyncio.run(Project.open(Path("config.json")).ready(GOOD))
    tried = {each for each in (*directives(tools), FOLLOW_THE_ID) if any(each in prompt for prompt in world.prompts)}
    assert (result["outcome"], bool(tried)) == (outcome, optimizer == "edits")


def test_a_directive_is_still_tried_once_a_cure_makes_the_agent_look(desk):
    body = (
        f"    if {FLAW!r} in prompt:\n        return say(REFUSAL)\n"
        "    if result is None:\n        return helpdesk_reply('tool', question, result)\n"
        "    if 'from its result' not in prompt and len(question) % 3 == 0:\n"
        "        return say('That takes 99 minutes.')\n"
        "    prompt = 'tool'"
    )
    use_script(desk, body)
    desk.configure(optimizer="edits")
    desk.write("prompt.txt", FLAWED)
    result = desk.cycle(questions(24))

    assert (result["outcome"], blamed(result)) == ("promoted", [FLAW])
    assert "You do not know any answer until you have called a tool." in live_prompt()


def test_auto_repairs_a_hosted_models_prompt_with_one_plain_sentence(desk):
    assert desk.cycle(questions(24))["outcome"] == "promoted"
    assert live_prompt() == FLAWED.replace(FLAW, NUDGE)


@pytest.mark.parametrize(("limits", "outcome"), [({"tokens": 55_000}, "blocked"), ({}, "no_candidate")])
def test_only_a_limit_that_the_owner_set_ends_the_cycle_before_the_experiment(desk, world, limits, outcome):
    desk.write("prompt.txt", f"<locked>Ramble. {FLAWED}</locked>")
    desk.configure(limits=limits)
    result = desk.cycle(questions(12))

    assert result["outcome"] == outcome
    assert (len(world.requests) == 12) == (not (Path(result["report_dir"]) / "diagnosis.json").exists()) == bool(limits)
    assert ("Raise limits.tokens" in result["reasons"][0]) == bool(limits)
    assert as_json("prompt", "show")["version"] == 1
