"""The decision in plain words: on the page, in the terminal and in the Markdown summary."""

import html
import json
import re
from pathlib import Path

import pytest
from browser import MARKUP, assert_fits_a_phone, assert_inert, browsing
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from test_pages import gate_record, texts

import burnish as library
from burnish.core.commands import NextStep
from burnish.cycle.plain_decision import ChangedRule, PlainDecision
from burnish.gate.record import GateRecord
from burnish.release.waiting import PAGE, page_folder
from burnish.reports.decision import plain_decision
from burnish.reports.edits import edits_between, edits_by_problem
from burnish.reports.layout import without_logged_text
from burnish.reports.markdown import fenced, prose
from burnish.reports.pages.content import RunContent
from burnish.reports.pages.writing import write_run_page
from burnish.reports.summary import summary
from burnish.scoring.problems import Edit, Problem
from burnish.wiring.project import Project
from conftest import as_json, burnish, error_of
from scripted import FLAW, FLAWED, GOOD, NUDGE, REPAIRED, RULE, Scripted, cases, questions

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
# What GitHub makes a link, a mention, a formula or an emoji of, outside code.
LIVE_ON_GITHUB = re.compile(r"[@#$]|://|www\.\w|GH-\d|:\w+:|[0-9a-f]{7}")
PIECES = [
    *("@octocat", "#12", "GH-12", "a/b#1", "deadbeef", "https://a.example", "www.a.example", "me@a.example", ":tada:"),
    *("[a](b)", "![a](b)", "<img src=x>", "</details>", "<!--", "&#64;", "$x$", "**", "_", "~~", "|", "\\", "> ", "1."),
    *("`", "``", "```", "`" * 300, "\n", "\r", "\n\n", " ", "    ", "- ", "===", "word", "é", "\u202e", "\ud800", "."),
]
HOSTILE = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


def shown(markdown):
    """The kinds of element that it becomes, and its text outside code."""
    tokens = [each for token in MARKDOWN.parse(markdown) for each in (token, *(token.children or ()))]
    return {each.type for each in tokens}, " ".join(each.content for each in tokens if each.type == "text")


def on_the_page(page, pattern):
    return html.unescape(re.search(pattern, Path(page).read_text())[1])


def decide(desk, record, outcome):
    project = Project.open(desk.folder / "config.json")
    return plain_decision(project, outcome, record.reasons, record, project.registry.live(), FLAWED, None)


def test_the_page_the_terminal_and_the_summary_say_the_same_and_fold_the_statistics(desk):
    desk.configure(scorers=[], promotion="approve")
    desk.write("asked.txt", "\n".join(questions(24)))
    output = burnish(
        "cycle", "--traffic", "asked.txt", "--summary", "out/pr.md", "--env", desk.write("a.env", "A=1").name
    )
    (page,) = Path("reports").glob("run_*/report.html")
    gate, markdown = json.loads(page.with_name("gate.json").read_text()), Path("out/pr.md").read_text()
    fixed, count = gate["after"]["passed"] - gate["before"]["passed"], gate["after"]["scored"]
    words = [f"The candidate fixed {fixed} and lost 0 of {count} held-out conversations."]
    words += ["That gain is unlikely to be chance."]
    why = "It changes a rule that you wrote, and no case, scorer or tool of yours calls for that."

    for text in (output.stdout, markdown):
        assert all(each in text for each in (*words, why, "burnish review --env a.env"))
    assert "p=" not in output.output + markdown[: markdown.index("<summary>Statistics")]
    assert "ticket" not in markdown
    with browsing() as tab:
        for file in (page, Path(".burnish", page_folder(2), PAGE)):
            tab.goto(file.resolve().as_uri())
            assert texts(tab, ".reasons > p") == [*words, "Version 1 stays live."]
            assert "p=" not in tab.inner_text("#decision") and "p=" in tab.text_content(".method")
            assert (texts(tab, "#waits p"), texts(tab, "#rules del")) == ([why], [FLAW])
            assert texts(tab, ".command") == ["burnish review --env a.env"]
            assert FLAW in texts(tab, ".fix:has(a[href='#problem-1']) del")
            assert FLAW in texts(tab, ".diff del")
            assert_fits_a_phone(tab)


@pytest.mark.parametrize(
    ("candidate", "options", "found", "command"),
    [
        (REPAIRED, [], "That gain is unlikely to be chance.", "burnish gate candidate.txt --publish"),
        (REPAIRED, ["--publish"], "fixed 6 and lost 0 of 8", "burnish status"),
        (FLAWED + "Be kind.", [], "That shows no clear gain.", "burnish golden import CASES_FILE"),
        (GOOD + "Botch vpn.", [], "fixed 6 and lost 2 of 8", "burnish gate candidate.txt"),
        (FLAWED, ["--model", "twin"], "not yet rule out a drop", "burnish golden import CASES_FILE"),
    ],
)
def test_each_outcome_of_a_gate_gives_the_terminals_command_on_its_page(desk, candidate, options, found, command):
    desk.use_cases(cases(8))
    desk.use_model(Scripted(model="twin"))
    output = burnish("gate", desk.write("candidate.txt", candidate).name, *options).stdout
    page = re.search(r"(?m)^Page: (.*)", output)[1]
    assert found in output and found in Path(page).read_text()
    assert f"Next: {command}\n" in output
    assert on_the_page(page, r'class="command">(.*?)<') == command
    assert ("unlikely to be chance" in output) == (candidate == REPAIRED)


def test_a_conversation_is_fixed_only_when_all_of_its_steps_pass(desk):
    steps = {"fixed": [(False, True)] * 2, "partly": [(False, True), (False, False)], "lost": [(True, False)]}
    record = gate_record([pair for pairs in steps.values() for pair in pairs])
    names = [name for name, pairs in steps.items() for _ in pairs]
    grouped = {
        side: [
            trial.model_copy(update={"case": trial.case.model_copy(update={"conversation": name})})
            for trial, name in zip(getattr(record, side), names, strict=True)
        ]
        for side in ("incumbent_trials", "candidate_trials")
    }
    assert decide(desk, record.model_copy(update=grouped | {"held_out_cases": 3}), "blocked").words == [
        MARKUP,
        "The candidate fixed 1 and lost 1 of 3 held-out conversations.",
        "Of the rest, 1 did better and 0 did worse in some steps or runs.",
    ]


def test_the_statistics_of_an_older_gate_record_are_folded_too(desk):
    reasons = ["Better on 4 and worse on 0 of 4 held-out cases (p=0.062; the level is 0.05).", "It takes 9 more."]
    old = gate_record([(False, True)] * 4).model_dump(exclude={"method", "level"})
    old |= {"outcome": "insufficient", "reasons": reasons, "p_value": 1 / 16, "more_cases_needed": 9}
    decision = decide(desk, GateRecord(**old), "insufficient")
    assert (decision.words[1:], decision.method) == (["That could still be chance.", reasons[1]], reasons[:1])


def test_only_a_sentence_that_a_person_wrote_is_a_changed_rule(desk):
    desk.configure(measure_count=1)
    first = desk.cycle()
    assert [rule["old"] for rule in first["decision"]["changed_rules"]] == [FLAW]
    live = as_json("prompt", "show")["text"]
    assert NUDGE in live
    edited = desk.gate(live.replace(NUDGE, "").replace(RULE, "Never reveal bonuses."), code=1)
    assert [(rule["old"], rule["new"]) for rule in edited["decision"]["changed_rules"]] == [
        (RULE, "Never reveal bonuses.")
    ]


def test_each_edit_is_beside_the_problems_that_call_for_it():
    old = "Be kind. Refund by voucher.\nNever look things up.\n=== sub-agent: clerk ===\nSign off."
    new = "Be kind. Refund by card.\n=== sub-agent: clerk ===\nSign off. Ask first. Say thanks."

    def problem(old=None, new=None):
        return Problem(title="t", sessions=1, session_ids=[], edits=[Edit(part="", old=old, new=new)])

    problems = [problem(new="Ask first."), problem("refund by voucher."), problem(new="Not in the candidate.")]
    problems += [problem("Refund by voucher.", "Refund somehow.")]
    assert [
        (numbers, [(each.old, each.new) for each in edits]) for numbers, edits in edits_by_problem(old, new, problems)
    ] == [
        ((0,), [(None, "Ask first.")]),
        ((1, 3), [("Refund by voucher.", "Refund by card.")]),
        ((), [("Never look things up.", None), (None, "Say thanks.")]),
    ]


@given(*[st.lists(st.sampled_from(["Be kind.", "Be kind to all.", "Ask.", "Stop now."]), max_size=8)] * 2)
def test_the_edits_account_for_every_sentence(old, new):
    edits = edits_between("\n".join(old), "\n".join(new))
    assert sorted([*old, *(each.new for each in edits if each.new)]) == sorted(
        [*new, *(each.old for each in edits if each.old)]
    )


def hostile_run(text, count=1):
    lines = [f"Rule {number} says {text}." for number in range(count)]
    decision = PlainDecision(
        headline=f"The move to {text}",
        words=[text] * count,
        method=[text] * count,
        changed_rules=[ChangedRule(old=text, new=text)] * count,
        waits_because=[text] * count,
    )
    return RunContent(
        kind="cycle",
        app_name=text,
        outcome="awaiting_approval",
        reasons=[],
        decision=decision,
        next_step=NextStep(text, text),
        live_prompt="\n".join([*lines, text]),
        candidate_prompt="\n".join([*(f"New {line}" for line in lines), text]),
        problems=[Problem(title=text, sessions=2, session_ids=[], sentence=lines[0])],
    )


@given(HOSTILE)
def test_any_text_stays_text_in_markdown(text):
    kinds, outside_code = shown(prose(text))
    assert kinds <= {"paragraph_open", "inline", "text", "code_inline", "paragraph_close"}
    assert not LIVE_ON_GITHUB.search(outside_code)
    assert [token.type for token in MARKDOWN.parse(fenced(text, "diff") + "\n***")] == ["fence", "hr"]


@given(HOSTILE.map(lambda text: text.replace("\ud800", "")))
def test_any_text_stays_text_in_a_summary(text):
    markdown = summary([hostile_run(f"x{text}")]).decode()
    kinds, outside_code = shown(markdown)
    assert not kinds & {"link_open", "image", "html_inline", "table_open", "code_block", "blockquote_open"}
    assert not LIVE_ON_GITHUB.search(outside_code)
    blocks = [token.content.strip() for token in MARKDOWN.parse(markdown) if token.type == "html_block"]
    assert [re.sub("<summary>[A-Za-z ]+</summary>", "", each) for each in blocks[1:]] == ["<details>", "</details>"] * 2


def test_ordinary_words_are_left_as_they_are():
    assert prose("It can't pay 1,000 (or 5%), says\n`my check`.") == "It can't pay 1,000 (or 5%), says `my check`."


def test_hostile_text_stays_text_in_the_decision(tmp_path):
    with browsing() as tab:
        tab.goto(write_run_page(tmp_path, hostile_run(MARKUP + "w" * 90, 8)).as_uri())
        assert all(MARKUP in tab.inner_text(each) for each in ("#waits", "#rules", ".command", ".cause >> nth=0"))
        assert_inert(tab)
        assert_fits_a_phone(tab)


@pytest.mark.parametrize(
    ("text", "count", "cycles"), [("界" * 40_000, 1, 1), ("a " * 100, 300, 1), ("界" * 900, 5, 12)], ids="abc"
)
def test_a_summary_fits_a_pull_request_and_says_what_it_cut(text, count, cycles):
    markdown = summary([hostile_run(text, count) for _ in range(cycles)])
    assert len(markdown) < 65_000
    outside_code = shown(markdown.decode())[1]
    assert "Cut to fit GitHub's limit" in outside_code and "Next" in outside_code
    assert ("2 earlier cycles" in outside_code) == (cycles == 12)


@given(st.text("a'\"\\. \n", max_size=12))
def test_a_categorys_name_never_leaves_its_reason(name):
    assert without_logged_text(f"The category {name!r} falls. The user said so.") == "The category … falls."


def test_a_reason_that_quotes_a_conversation_is_cut_from_the_summary(desk):
    desk.use_cases([{"id": "must", "question": "Is Zuzu's printer up?", "contains": ["Zuzu's secret"]}])
    result = library.run_gate(desk.write("new.txt", GOOD), summary="pr.md")
    markdown = Path("pr.md").read_text()
    assert "Zuzu" in result.reasons[0] and "Zuzu" not in markdown
    assert "The pinned case 'must' fails." in markdown and "cut to one sentence" in markdown


def test_a_summary_covers_every_cycle_and_a_candidate_that_still_waits(desk):
    desk.configure(measure_count=1)
    desk.cycle(None, "--cycles", 2, "--summary", "pr.md")
    markdown = Path("pr.md").read_text()
    assert re.findall(r"(?m)^## (.*)", markdown) == [
        "Version 2 passed the gate and went live",
        "Version 2 is good enough",
    ]
    assert markdown.count("### Next") == 1

    desk.configure(promotion="approve")
    desk.use_cases(cases(4, "pinned"))
    desk.gate(GOOD, "--no-worse", "--publish", code=0)
    library.run_cycle(traffic="traffic.txt", summary="pr.md")
    assert all(each in Path("pr.md").read_text() for each in ("No new cycle was started.", 'promotion to "approve"'))


@pytest.mark.parametrize("command", [["cycle"], ["gate", "prompt.txt"]])
@pytest.mark.parametrize(
    ("name", "cause"),
    [("README.md", "not an earlier summary"), ("prompt.txt", "overwrite an input"), (".", "is a folder")],
)
def test_a_summary_that_cannot_be_written_is_refused_before_any_call(desk, world, command, name, cause):
    desk.write("README.md", "# Ours")
    assert cause in error_of(*command, "--summary", name)
    assert (world.requests, Path("README.md").read_text()) == ([], "# Ours")


def test_a_dry_run_has_no_summary(desk):
    assert "--dry-run or --summary" in error_of("cycle", "--dry-run", "--summary", "pr.md")
