"""Times how long Chromium takes to open pages that hold 1,000 long conversations.

    python eval/speed/pages.py LOGS

It repeats the longest quarter of the conversations in LOGS. A report's page has them all as failures, and a gate's
page has them as the histories of step cases. Each figure is the median of five loads from a file.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from burnish.cases.case import Case
from burnish.core.session import Session
from burnish.logs.sources import read_sessions
from burnish.reports.pages.content import CasePair, Judged, RunContent
from burnish.reports.pages.writing import run_page
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import Score, Verdict

CONVERSATIONS = 1000
FAILED = Verdict(
    scores={"task": Score.of(False, "", "model")}, reason="A made-up verdict.", fault="wrong_answer", step=1
)
PAINTED = "() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def step_case(session: Session) -> CasePair:
    case = Case(id=session.session_id, question=session.turns[-1].user or "?", history=session.turns[:-1])
    trial = Trial(case=case, session=session, verdict=FAILED)
    return CasePair(live=trial, candidate=trial)


def seconds_to_open(browser: Browser, page: Path, link: str) -> tuple[float, float]:
    """Until the whole page has loaded and been painted, and from a click until its conversation is painted."""
    tab, start = browser.new_page(), time.perf_counter()
    tab.goto(page.as_uri())
    tab.evaluate(PAINTED)
    loaded = time.perf_counter()
    tab.evaluate("(link) => document.querySelector(link).click()", link)
    tab.evaluate(PAINTED)
    clicked = time.perf_counter()
    tab.close()
    return loaded - start, clicked - loaded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs")
    logged = read_sessions([parser.parse_args().logs]).sessions
    longest = sorted(logged, key=lambda each: len(each.model_dump_json(include={"turns"})))[-len(logged) // 4 :]
    repeated = enumerate(islice(cycle(longest), CONVERSATIONS))
    sessions = [each.model_copy(update={"session_id": str(number)}) for number, each in repeated]
    print(f"{statistics.fmean(len(each.steps) for each in sessions):.0f} steps a conversation")
    pages = {
        "report": ({"failed": [Judged(session=each, verdict=FAILED) for each in sessions]}, ".link"),
        "gate": ({"lost": list(map(step_case, sessions)), "compared": CONVERSATIONS}, ".case .more summary"),
    }
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for kind, (content, link) in pages.items():
            page, start = Path(folder) / f"{kind}.html", time.perf_counter()
            page.write_bytes(run_page(RunContent(kind=kind, app_name="a", outcome="evaluated", reasons=[], **content)))
            drawn = time.perf_counter() - start
            load, click = map(
                statistics.median, zip(*(seconds_to_open(browser, page, link) for _ in range(5)), strict=True)
            )
            size = page.stat().st_size / 1e6
            print(f"{kind}: {size:.0f} MB, drawn in {drawn:.1f} s, opens in {load:.2f} s, a click takes {click:.2f} s")


if __name__ == "__main__":
    main()
