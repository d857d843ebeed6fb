"""Labelling in Chromium, by key, by click and on a phone."""

import json
from pathlib import Path

import pytest
from browser import MARKUP, PHONE, assert_fits_a_phone, assert_inert, browsing
from test_review import GOOD, LABELS, post, reviewing  # noqa: F401

from burnish.scoring.label_file import LabelFile
from conftest import as_json
from judging import grade

pytestmark = pytest.mark.usefixtures("reviewing")


@pytest.fixture
def serve(request):
    return request.getfixturevalue("reviewing")


def write_long_log(count, prefix="s"):
    call = {"name": "search_kb", "result": {"article": "The printer is on floor 4. " * 40}}
    turns = [
        {"user": f"Where is printer {n}? {MARKUP}", "answer": "On floor 4.", "tool_calls": [call]} for n in range(30)
    ]
    sessions = [{"session_id": f"{prefix}{n}", "turns": turns, "instruction": "Be brief."} for n in range(count)]
    Path("log.jsonl").write_text("\n".join(map(json.dumps, sessions)))


def chosen(tab):
    return tab.eval_on_selector_all("input:checked", "all => all.map(each => each.value)")


def press(tab, *keys):
    """The last key opens another page."""
    with tab.expect_navigation(timeout=10_000):
        for key in keys:
            tab.keyboard.press(key)


def saved():
    return [session.label for session in LabelFile(LABELS).sessions()]


def test_the_keys_that_scroll_never_change_a_label(serve):
    write_long_log(2)
    with serve("log.jsonl") as url, browsing() as tab:
        tab.goto(url)
        beginnings = [
            lambda: tab.keyboard.press("1"),
            lambda: tab.click("label:has([value=meaningful])"),
            lambda: tab.click("summary"),
            lambda: (tab.focus("[value=meaningful]"), tab.keyboard.press("1")),
            # A question is still open, and the browser would put the focus on it.
            lambda: tab.keyboard.press("Enter"),
        ]
        for begin in beginnings:
            begin()
            for key in ("ArrowDown", "Space", "PageDown"):
                # Two frames, so that the browser has drawn the top before it gets the key.
                tab.evaluate(
                    "scrollTo(0, 0); new Promise(go => requestAnimationFrame(() => requestAnimationFrame(go)))"
                )
                tab.keyboard.press(key)
                assert chosen(tab) == ["meaningful"]
                tab.wait_for_function("() => scrollY > 0", timeout=10_000)
            for key in ("ArrowUp", "ArrowLeft", "ArrowRight"):
                tab.keyboard.press(key)
                assert chosen(tab) == ["meaningful"]
        assert tab.is_visible("[role=alert]")
        assert not LABELS.exists()


def test_the_form_works_with_tab_and_the_arrows_alone(serve):
    write_long_log(2)
    with serve("log.jsonl") as url, browsing() as tab:
        tab.goto(url)
        for _ in range(8):
            if not tab.evaluate("document.activeElement.type === 'radio'"):
                tab.keyboard.press("Tab")
        press(tab, "ArrowDown", "Tab", "Space", "Enter")
    assert [(label.usefulness, label.grounding) for label in saved()] == [("partial", "grounded")]


def test_enter_saves_after_a_click_and_after_going_back(serve):
    write_long_log(3)
    with serve("log.jsonl") as url, browsing() as tab:
        tab.goto(url)
        for target in ("label:has([value=partial])", "label:has([value=grounded])", ".asked", "summary"):
            tab.click(target)
        press(tab, "Enter")
        for go_back in (lambda: press(tab, "b"), tab.go_back, lambda: tab.click("[data-key=b]")):
            assert tab.inner_text("h1") == "Session 2"
            go_back()
            tab.wait_for_selector("h1:text('Session 1')")
            tab.wait_for_load_state()
            assert chosen(tab) == ["partial", "grounded"]
            press(tab, "Enter")
        tab.go_back()
        press(tab, "3", "Enter")
    assert [label.usefulness for label in saved()] == ["unhelpful"]


def test_the_last_label_and_any_on_the_list_can_be_corrected(serve):
    write_long_log(2)
    with serve("log.jsonl") as url, browsing() as tab:
        tab.goto(url)
        press(tab, "1", "4", "Enter")
        press(tab, "1", "4", "Enter")
        press(tab, "b")
        assert tab.inner_text("h1") == "Session 2"
        press(tab, "3", "Enter")
        assert tab.locator("#labelled .pill").all_inner_texts() == ["Passed", "Failed"]
        assert MARKUP in tab.inner_text("#labelled")
        assert_inert(tab, scripts=1)
        assert_fits_a_phone(tab)
    picks = {label.pick for label in saved()}

    # Other logs. The earlier labels are still listed, and a correction leaves their weights alone.
    write_long_log(3, prefix="later")
    with serve("log.jsonl") as url, browsing() as tab:
        tab.goto(url)
        tab.click("nav >> text=Labelled")
        with tab.expect_navigation():
            tab.click("#labelled a")
        press(tab, "5", "Enter")
        assert tab.locator("#labelled .pill").all_inner_texts() == ["Failed", "Failed"]
    assert sorted((label.usefulness, label.grounding) for label in saved()) == [
        ("meaningful", "ungrounded"),
        ("unhelpful", "grounded"),
    ]
    assert {label.pick for label in saved()} == picks


def test_on_a_phone_the_form_is_on_the_screen_wherever_the_conversation_is(serve):
    write_long_log(2)
    with serve("log.jsonl") as url, browsing() as tab:
        tab.set_viewport_size(PHONE)
        tab.goto(url)
        assert tab.evaluate("document.body.scrollHeight") > 3000
        for place in (0, 1500):
            tab.evaluate(f"scrollTo(0, {place})")
            box = tab.locator("form").bounding_box()
            assert PHONE["height"] * 0.6 < box["y"] < box["y"] + box["height"] <= PHONE["height"] + 1
        tab.evaluate("scrollTo(0, document.body.scrollHeight)")
        last = tab.locator("#conversation").bounding_box()
        assert last["y"] + last["height"] <= tab.locator("form").bounding_box()["y"]


def test_the_scores_and_the_owners_scorers_are_labelled_and_then_count(desk, serve):
    desk.write("checks.py", f'def polite(context):\n    """Says please. {MARKUP} """\n    return True\n')
    desk.write("policy.txt", "Never name a floor.")
    desk.configure(scorers=["checks:polite"], policy_path="policy.txt")
    desk.use_judge(lambda _: grade(reason="The judge's secret."))
    write_long_log(4)
    with serve("log.jsonl") as url, browsing() as tab:
        tab.goto(url)
        assert "Never name a floor." in tab.content() and "secret" not in tab.content()
        assert f"Says please. {MARKUP}" in tab.inner_text("form")
        assert_fits_a_phone(tab)
        press(tab, "a", "Enter")
        press(tab, "7", "a", "Enter")
        press(tab, "b")
        assert chosen(tab) == ["meaningful", "grounded", "false", "true"]
        press(tab, "Enter")
        press(tab, "9", "a", "Enter")
        press(tab, "3", "4", "Enter")
        assert post(url, "label/0", GOOD | {"scorer:rude": "true"}).status_code == 400

    assert [(each.task, each.policy, each.usefulness, each.scorers) for each in saved()] == [
        (True, True, "meaningful", {"polite": True}),
        (True, False, "partial", {"polite": True}),
        (True, True, "meaningful", {"polite": False}),
        (False, None, "unhelpful", {}),
    ]
    found = as_json("judge", "calibrate")
    counts = {name: (each["scored"], each["confusion"]["false_passes"]) for name, each in found["aspects"].items()}
    assert counts == {"task": (4, 1), "policy": (3, 1), "grounding": (4, 0), "usefulness": (4, 2), "polite": (3, 1)}
    assert found["confusion"]["false_passes"] == 3
    report = as_json("report", "log.jsonl", "--agent-config", "config.json")
    assert (report["quality"], report["corrected"]["labelled"]) == (0.25, 4)
