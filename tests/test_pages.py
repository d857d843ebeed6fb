import re
from pathlib import Path
from typing import get_args

import pytest
from browser import MARKUP, assert_fits_a_phone, assert_inert, browsing
from hypothesis import given
from hypothesis import strategies as st

import orders
import scripted
from burnish.cases.case import Case
from burnish.core.config import Limits
from burnish.core.session import Session, ToolCall, Turn
from burnish.cycle.records import CycleOutcome
from burnish.gate.conclusion import metrics_of
from burnish.gate.record import Binding, GateRecord
from burnish.reports.pages import gathering
from burnish.reports.pages.content import RunContent
from burnish.reports.pages.diff import blocks
from burnish.reports.pages.writing import STORED_HISTORY, _store_history_page, run_page, write_run_page
from burnish.scoring.statistics import pass_rate
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import Verdict
from burnish.wiring.project import Project
from conftest import as_json, burnish

CONTRAST = """() => {
    const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((each) => each / 255)
        .map((each) => each <= 0.04045 ? each / 12.92 : ((each + 0.055) / 1.055) ** 2.4)
        .reduce((sum, each, index) => sum + each * [0.2126, 0.7152, 0.0722][index], 0.05);
    const behind = (node) => {
        const colour = getComputedStyle(node).backgroundColor;
        return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
    };
    const ratios = [...document.querySelectorAll("body *")]
        .filter((node) => [...node.childNodes].some((child) => child.nodeType === 3 && child.data.trim()))
        .map((node) => light(getComputedStyle(node).color) / light(behind(node)));
    return [Math.min(...ratios.map((each) => Math.max(each, 1 / each))), light(behind(document.body))];
}"""


def trial(number, passed, role="holdout"):
    question = f"Question {number}: {MARKUP} {'w' * 90}"
    call = ToolCall(name=MARKUP, args={MARKUP: MARKUP}, result={"text": MARKUP})
    turn = Turn(
        user=question, answer=f"{'Right' if passed else 'Wrong'} \u202e\x1b{MARKUP}", tool_calls=[call] * passed
    )
    return Trial(
        case=Case(id=str(number), question=question, category=f"<b>{number % 20}", role=role),
        session=Session(session_id=str(number), turns=[turn], tokens=200 if passed else 100, latency_ms=1500),
        verdict=Verdict(usefulness="meaningful" if passed else "unhelpful", grounding="grounded", reason=MARKUP),
    )


def gate_record(outcomes, pinned=()):
    before, after = ([trial(number, pair[side]) for number, pair in enumerate(outcomes)] for side in (0, 1))
    return GateRecord(
        **dict.fromkeys(("p_value", "more_cases_needed")),
        outcome="blocked",
        reasons=[MARKUP],
        no_worse=False,
        held_out_cases=len(outcomes),
        repeats=1,
        agent_runs=2 * len(outcomes),
        replay_misses=0,
        before=pass_rate(each.passed for each in before),
        after=pass_rate(each.passed for each in after),
        binding=Binding(candidate="", incumbent="", models=[MARKUP], judge=MARKUP, cases=""),
        categories=[],
        lost_cases=[],
        metrics_before=metrics_of(before, Limits()),
        metrics_after=metrics_of(after, Limits(tokens=150)),
        incumbent_trials=before,
        candidate_trials=[*pinned, *after],
    )


def gate_page(desk, name, record):
    project = Project.open(desk.folder / "config.json")
    content = gathering.of_gate(project, record, project.registry.live(), scripted.GOOD + MARKUP, None, None)
    return write_run_page(desk.folder / name, content)


def texts(tab, selector):
    return [" ".join(text.split()) for text in tab.locator(selector).all_inner_texts()]


def test_a_cycles_page_and_the_history_show_its_evidence(desk):
    desk.configure(measure_count=4)
    result = desk.cycle([*scripted.questions(20), f"Where is the {MARKUP}?"])
    assert Path(result["page"]) == Path(result["report_dir"]) / "report.html"
    elsewhere = Path(as_json("history", "--html", "out/history.html")["page"]).resolve()

    with browsing() as tab:
        tab.goto((desk.folder / "reports" / "history.html").as_uri())
        assert texts(tab, "h1") == ["Version 2 is live"]
        assert tab.locator("#quality circle").count() == 2
        assert texts(tab, "#versions tbody tr")[0].startswith(f"2 live {result['quality_after']:.0%}")
        assert texts(tab, "#cycles td")[-2] == str(result["model_calls"])
        assert_fits_a_phone(tab)

        tab.click("#cycles a")
        assert texts(tab, "h1") == ["Version 2 passed the gate and went live"]
        assert texts(tab, ".reasons p")[0] == result["decision"]["words"][0]
        order = ["decision", "prompt", "problems", "quality", "cases", "cost"]
        assert tab.eval_on_selector_all("section", "all => all.map(each => each.id)") == order
        assert scripted.FLAW in " ".join(texts(tab, ".diff del"))
        assert tab.locator("#fixed .case").count() == int(re.search(r"Better on (\d+)", result["reasons"][0])[1])
        old, new = texts(tab, "#fixed .case[open] .side")
        assert scripted.REFUSAL in old and "No tool calls" in old
        assert "search_kb(topic=" in new
        assert MARKUP in tab.text_content("main")
        assert_inert(tab)
        assert_fits_a_phone(tab)

        tab.goto(elsewhere.as_uri())
        tab.click("#cycles a")
        assert tab.url == Path(result["page"]).as_uri()


def test_logged_markup_stays_text_in_a_run_of_1000_cases(desk):
    outcomes = [(False, True)] * 700 + [(True, False)] * 45 + [(True, True)] * 200 + [(False, False)] * 55
    large = gate_page(desk, "large", gate_record(outcomes))
    small = gate_page(desk, "small", gate_record(outcomes[698:702], [trial(9999, False, "pinned")]))
    assert large.stat().st_size < 3_000_000

    with browsing() as tab:
        tab.goto(large.as_uri())
        assert texts(tab, ".decision .value")[:3] == ["24% → 90%", "700", "45"]
        assert [tab.locator(f"#{name} .case").count() for name in ("fixed", "lost")] == [700, 45]
        assert tab.evaluate("document.body.scrollHeight") < 6000
        assert_inert(tab)

        # By keyboard alone: past the first eight, into the fold, and open its first case.
        tab.focus("#fixed .case >> nth=7 >> summary")
        for key in ("Tab", "Enter", "Tab", "Enter"):
            tab.keyboard.press(key)
        assert texts(tab, "#fixed .more .case[open] .answer") == [
            f"{word} \ufffd\ufffd{MARKUP}" for word in ("Wrong", "Right")
        ]

        tab.goto(small.as_uri())
        assert "Question 9999" in tab.inner_text("#pinned")
        assert texts(tab, "#cost tr:has(.pill)") == ["Tokens, p95 200 Over 200 50,000"]
        assert_fits_a_phone(tab)
        for scheme in ("light", "dark"):
            tab.emulate_media(color_scheme=scheme)
            least_contrast, background = tab.evaluate(CONTRAST)
            assert least_contrast >= 4.5
            assert (background > 0.5) == (scheme == "light")

    # Were escaping ever to fail, the page's policy would still run nothing.
    small.write_text(small.read_text().replace("<main>", f"<main>{MARKUP}"))
    with browsing(allow_errors=True) as tab:
        tab.goto(small.as_uri())
        assert tab.evaluate("[window.ran, document.scripts.length]") == [None, 1]


def test_a_case_with_later_turns_shows_each_of_them_and_the_proposed_write(desk):
    orders.use_orders(desk)
    desk.use_cases([{"question": "Please cancel order A1", "user_turns": [f"Yes {MARKUP}"], "role": "holdout"}])
    page = Path(desk.gate(orders.RIGHT, code=1)["page"])

    with browsing() as tab:
        tab.goto(page.resolve().as_uri())
        for side, refund in zip(texts(tab, "#fixed .side"), ("voucher", "card"), strict=True):
            assert re.search(f'get_order.*Shall I cancel it.*Yes.*refund="{refund}"\\) Proposed, and not run', side)
            assert "No answer" not in side
        assert_inert(tab)
        assert_fits_a_phone(tab)


def test_a_session_that_only_its_signal_fails_has_no_wrong_step(desk):
    log = desk.write("log.jsonl", {"session_id": "s", "turns": [{"user": "Hi", "answer": "Hi."}], "reward": 0})
    page = Path(as_json("report", log, "--outcome-signal", "reward", "--html", "page.html")["page"]).read_text()
    assert "The outcome is bad, and no scorer says why" in page
    assert "No scorer placed the wrong step." in page and 'class="wrong-mark"' not in page


def headline(page):
    return re.search(r"<h1>(.*?)</h1>", page, re.DOTALL)[1].strip()


def test_every_outcome_has_a_page_even_with_no_data():
    contents = [
        RunContent(kind="cycle", app_name="a", outcome=each, reasons=["Why."]) for each in get_args(CycleOutcome)
    ]
    pages = [run_page(content).decode() for content in contents]
    assert len(set(pages)) == len(pages)
    assert all("Why." in page and "None" not in page and headline(page) for page in pages)


@pytest.mark.parametrize(
    ("complete", "expected"), [(True, "0% of scored sessions pass"), (False, "No session could be scored")]
)
def test_a_cycle_that_only_evaluates_has_a_page(desk, complete, expected):
    desk.write("log.jsonl", {"session_id": "s", "complete": complete, "turns": [{"user": "Is it up?"}]})
    result = as_json("cycle", "--from", "log.jsonl", "--eval-only")["cycles"][0]
    page = Path(result["page"]).read_text()
    assert headline(page) == expected
    assert "Is it up?" in page
    assert "Version 1 is live" in (desk.folder / "reports" / "history.html").read_text()


def test_the_history_pages_follow_a_change_by_hand(desk):
    project = Project.open(desk.folder / "config.json")
    local = Path(as_json("history")["page"])
    _store_history_page(project)
    desk.write("new.txt", "You answer questions about the office, briefly and from your tools.")
    for change, live in ((["set", "new.txt"], 2), (["rollback"], 1)):
        as_json("prompt", *change)
        assert f"Version {live} is live" in local.read_text()
        assert f"Version {live} is live" in project.store.read(STORED_HISTORY).decode()


def test_a_history_page_that_cannot_be_written_does_not_fail_the_change(desk):
    (desk.folder / "reports" / "history.html").mkdir(parents=True)
    desk.write("new.txt", "You answer questions about the office, briefly and from your tools.")
    result = burnish("prompt", "set", "new.txt")
    assert result.exit_code == 0
    assert "Version 2 is live" in result.stdout
    assert "The history page is out of date" in result.stderr


@given(*[st.lists(st.sampled_from(["", "a b", "a c", "a  b", "d", "e"]), max_size=30).map("\n".join)] * 2)
def test_a_diff_holds_both_prompts_whole_and_folds_no_change(old, new):
    found = blocks(old, new)
    for text, absent in ((old, "added"), (new, "removed")):
        lines = [line for block in found for line in block.lines if line.kind != absent]
        assert ["".join(part for part, _ in line.parts) for line in lines] == text.splitlines()
    assert all(line.kind == "same" for block in found if block.folded for line in block.lines)
